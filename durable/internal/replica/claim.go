package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/logging"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// gatherFor is how long an ended task waits for its neighbours to end too. Quick
// tasks then share one write and one fetch, instead of the first having its own.
const gatherFor = time.Millisecond

// claim is a task that this replica has fetched. It is submitted to its pool, ends
// there with a result, and is released when that is written:
//
//	fetched -> submitted -> ended -> released
//
// One that is not to run goes from fetched straight to ended. One that is lost to
// another replica is cancelled, and released when it has ended, with nothing written.
type claim struct {
	storage.Fetched
	replica   *Replica
	fetcher   *fetcher
	handler   *Handler
	fetchedAt time.Time

	started atomic.Bool // the handler has been called
	// saved is nil until this attempt has saved a value. saving keeps it the same as the store's.
	saved  atomic.Pointer[[]byte]
	saving sync.Mutex

	// Replica.mu guards these.
	submitted bool
	handle    inside.Handle   // nil until Submit has returned
	cancelled error           // why the task should stop, or nil
	lost      bool            // the store no longer has this claim
	result    *storage.Result // nil until the task has ended
	// announce, if not nil, tells of the result once that is written.
	announce func()
}

// submit runs one attempt on the pool.
func (r *Replica) submit(c *claim) {
	r.mu.Lock()
	if c.result != nil { // it was cancelled while it waited
		r.mu.Unlock()
		return
	}
	c.submitted = true
	c.fetcher.atRisk++
	r.mu.Unlock()

	values, unfit := r.taskContext(c.Trace, c.Carried)
	values, unfit = context.WithValue(values, inside.CurrentKey{}, c), cmp.Or(c.Unreadable, unfit)
	handle, err := inside.Of(c.fetcher.pool).Source().Submit(values, inside.Submission{
		Name: c.Name, Admission: inside.Stored, Attempt: c.Attempt, Snoozed: c.Snoozed, Due: c.Due, Key: c.Key, Current: c,
		Task: func(ctx context.Context) error {
			if unfit != nil {
				return executor.Permanent(unfit) // from inside the pool, so that its handlers hear of it
			}
			c.started.Store(true)
			return c.handler.run(ctx, c.Args)
		},
		Ended: func(outcome inside.Outcome) { r.attemptEnded(c, outcome) },
	})
	switch {
	case errors.Is(err, executor.ErrShutdown):
		r.attemptEnded(c, inside.Outcome{Kind: inside.HandedBack})
		return
	case err != nil: // a decorator has panicked; handed back, the task would be fetched again at once, for ever
		r.logFailure(values, c.Claim, err)
		r.attemptEnded(c, inside.Outcome{Kind: inside.Failed, Err: err})
		return
	}
	r.mu.Lock()
	c.handle = handle
	cancelled := c.cancelled
	r.mu.Unlock()
	if cancelled != nil {
		handle.Cancel(cancelled) // it was asked for before there was a handle
	}
}

// fieldsOf includes the id that `poolhouse tasks` needs.
func fieldsOf(task storage.Claim) []zap.Field {
	return []zap.Field{zap.String("pool", task.Pool), zap.String("task", task.Name), zap.Int64("id", task.ID)}
}

// logFailure is for a task that has failed outside its pool, which logs the others.
func (r *Replica) logFailure(values context.Context, task storage.Claim, err error) {
	own := logging.FieldsOf(values, inside.Of(r.pools).Options().LogFields)
	r.log.Error(inside.FailedForGood, slices.Concat(fieldsOf(task), []zap.Field{zap.Error(err)}, own)...)
}

// logInterruption is for a task that has just been interrupted. Once or twice is part of deploying.
func (r *Replica) logInterruption(task storage.Claim) {
	if count := task.Interruptions + 1; count >= 3 {
		r.log.Warn("a stored task keeps being interrupted, and may never finish; split it up, or raise its pool's awaitTermination",
			append(fieldsOf(task), zap.Int("interruptions", count))...)
	}
}

func (r *Replica) attemptEnded(c *claim, outcome inside.Outcome) {
	result := c.HandedBack()
	switch {
	case outcome.Kind == inside.Succeeded:
		result = c.Succeeded()
	case outcome.Kind == inside.Failed:
		result = c.Failed(outcome.Err)
	case outcome.Kind == inside.RetryLater:
		result = c.RetryIn(outcome.RetryIn, outcome.Err)
	case outcome.Kind == inside.Snoozed:
		result = c.SnoozeFor(outcome.RetryIn)
	case c.started.Load():
		result = c.Interrupted()
	}
	if outcome.Trial {
		result.Trials = c.Trials + 1
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch forGood := result.State == storage.Finished || result.State == storage.Failed; {
	case c.result != nil:
	case forGood && c.handler.ended != nil:
		c.announce = func() { c.handler.ended(c.Args, outcome.Err) }
	case result.Interruptions > 0 && !errors.Is(c.cancelled, errTaskCancelled):
		c.announce = func() { r.logInterruption(c.Claim) }
	}
	r.endLocked(c, result)
}

// endLocked passes a claim's result to the writer. Only the first result counts.
func (r *Replica) endLocked(c *claim, result storage.Result) {
	if c.result != nil {
		return
	}
	c.result = &result
	r.unwritten = append(r.unwritten, c)
	f := c.fetcher
	f.keys.taskEnded(c)
	f.unended--
	r.gatherLocked(f)
}

// gatherLocked calls passOnLocked when the fetcher's other tasks have ended, or after gatherFor.
func (r *Replica) gatherLocked(f *fetcher) {
	if f.unended == 0 || r.watched != nil { // a write to that costs nothing
		r.passOnLocked(f)
	} else if f.gather == nil {
		f.gather = time.AfterFunc(gatherFor, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.passOnLocked(f)
		})
	}
}

// passOnLocked has the results of the fetcher's ended tasks written, and their places filled.
func (r *Replica) passOnLocked(f *fetcher) {
	if f.gather != nil {
		f.gather.Stop()
		f.gather = nil
	}
	chans.Notify(r.resultsWaiting)
	chans.Notify(f.wake)
}

// releaseLocked makes room for another task.
func (r *Replica) releaseLocked(c *claim) {
	delete(r.claims, c.ClaimID)
	delete(r.suspects, c)
	c.fetcher.keys.resultWritten(c)
	if c.submitted {
		c.fetcher.atRisk--
	}
	chans.Notify(c.fetcher.wake)
}

// cancel stops the claims that chosen returns true for, and returns how many it
// stopped. chosen is called with the lock held.
func (r *Replica) cancel(cause error, chosen func(*claim) bool) (count int) {
	var handles []inside.Handle
	r.mu.Lock()
	for _, c := range r.claims {
		if c.result != nil || c.cancelled != nil || !chosen(c) {
			continue
		}
		count++
		c.cancelled = cause
		if !c.submitted {
			r.endLocked(c, c.HandedBack())
		} else if c.handle != nil {
			handles = append(handles, c.handle)
		}
	}
	r.mu.Unlock()
	// Unstarted tasks go first, or they would start on the workers that the others free.
	for _, handle := range handles {
		handle.Withdraw()
	}
	for _, handle := range handles {
		handle.Cancel(cause)
	}
	return count
}

// withdrawUnstarted hands back the fetcher's tasks that no worker has begun.
func (r *Replica) withdrawUnstarted(f *fetcher) {
	var handles []inside.Handle
	r.mu.Lock()
	f.next = nil
	for _, c := range r.claims {
		switch {
		case c.fetcher != f || c.result != nil:
		case c.submitted:
			handles = append(handles, c.handle) // only f's goroutine submits, and this is it
		default:
			r.endLocked(c, c.HandedBack())
		}
	}
	r.mu.Unlock()
	for _, handle := range handles {
		handle.Withdraw()
	}
}
