package replica

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/taskstore"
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
	taskstore.Fetched
	feeder  *feeder
	handler *Handler

	// waitingSince is when a suspect began to wait for its neighbours. Only its feeder uses it.
	waitingSince time.Time

	// Replica.mu guards these.
	submitted bool
	handle    inspect.Handle    // nil until Submit has returned
	cancelled error             // why the task should stop, or nil
	lost      bool              // the store no longer has this claim
	result    *taskstore.Result // nil until the task has ended
	// announce, if not nil, tells the handler of the result once that is written.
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
	c.feeder.atRisk++
	r.mu.Unlock()

	envelope, unreadable := c.Open()
	args := []byte(envelope.Args)
	handle, err := inspect.Of(c.feeder.pool).Submit(r.taskContext(envelope.Trace), inspect.Submission{
		Name: c.handler.Name, Admission: inspect.Stored, Attempt: c.Attempt, Due: c.Due, Stopping: r.pools.Draining(),
		Task: func(ctx context.Context) error {
			if unreadable != nil {
				return executor.Permanent(unreadable) // from inside the pool, so that its handlers hear of it
			}
			return c.handler.Run(ctx, args)
		},
		Ended: func(outcome inspect.Outcome) { r.attemptEnded(c, args, outcome) },
	})

	if err != nil {
		r.notSubmitted(c, args, err)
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

// notSubmitted ends a claim that the pool did not take.
func (r *Replica) notSubmitted(c *claim, args []byte, err error) {
	if !errors.Is(err, executor.ErrShutdown) {
		// A decorator has panicked. Handed back, the task would be fetched again at once, for ever.
		r.attemptEnded(c, args, inspect.Outcome{Kind: inspect.Failed, Err: err})
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c.feeder.refused = true
	r.endLocked(c, c.HandedBack())
}

// logFailure gives the id that `poolhouse tasks retry` needs, which the task's pool and
// its error handlers do not know.
func (r *Replica) logFailure(task taskstore.Claim, err error) {
	r.log.Error("a stored task has failed for good",
		zap.String("pool", task.Queue), zap.String("task", task.Name()), zap.Int64("id", task.ID), zap.Error(err))
}

func (r *Replica) attemptEnded(c *claim, args []byte, outcome inspect.Outcome) {
	result, forGood := c.HandedBack(), false
	switch outcome.Kind {
	case inspect.Succeeded:
		result, forGood = c.Succeeded(), true
	case inspect.Failed:
		result, forGood = c.Failed(outcome.Err), true
		r.logFailure(c.Claim, outcome.Err)
	case inspect.RetryLater:
		result = c.RetryIn(outcome.RetryIn, outcome.Err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if forGood && c.handler.Ended != nil && c.result == nil {
		c.announce = func() { c.handler.Ended(args, outcome.Err) }
	}
	r.endLocked(c, result)
}

// endLocked passes a claim's result to the writer. Only the first result counts.
func (r *Replica) endLocked(c *claim, result taskstore.Result) {
	if c.result != nil {
		return
	}
	c.result = &result
	r.unwritten = append(r.unwritten, c)
	f := c.feeder
	if f.unended--; f.unended == 0 {
		r.passOnLocked(f)
	} else if f.gather == nil {
		f.gather = time.AfterFunc(gatherFor, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.passOnLocked(f)
		})
	}
}

// passOnLocked has the results of the feeder's ended tasks written, and their places filled.
func (r *Replica) passOnLocked(f *feeder) {
	if f.gather != nil {
		f.gather.Stop()
		f.gather = nil
	}
	r.resultsWaiting.raise()
	f.wake.raise()
}

// releaseLocked makes room for another task.
func (r *Replica) releaseLocked(c *claim) {
	delete(r.claims, c.Ticket)
	if c.submitted {
		c.feeder.atRisk--
	}
	c.feeder.wake.raise()
	if r.suspect == c {
		r.suspect = nil
	} else if r.suspect != nil {
		r.suspect.feeder.wake.raise()
	}
}

// cancel stops the claims that chosen returns true for, and returns how many it
// stopped. chosen is called with the lock held.
func (r *Replica) cancel(cause error, chosen func(*claim) bool) (count int) {
	var handles []inspect.Handle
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

// withdrawUnstarted hands back the feeder's tasks that no worker has begun.
func (r *Replica) withdrawUnstarted(f *feeder) {
	var handles []inspect.Handle
	r.mu.Lock()
	f.next = nil
	for _, c := range r.claims {
		switch {
		case c.feeder != f || c.result != nil:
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

// IsRunning reports whether any of the pool's stored tasks is queued or running here.
func (r *Replica) IsRunning(pool string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.feeders[pool]
	return f != nil && f.unended > 0
}

// CancelTasks cancels the pool's stored tasks as a shutdown does, so that they go back to the store.
func (r *Replica) CancelTasks(pool string) {
	r.cancel(executor.ErrShutdown, func(c *claim) bool { return c.feeder.name == pool })
}
