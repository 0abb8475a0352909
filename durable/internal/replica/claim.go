package replica

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inside"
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
	fetcher *fetcher
	handler *Handler

	// waitingSince is when a suspect began to wait for its neighbours. Only its fetcher uses it.
	waitingSince time.Time

	// Replica.mu guards these.
	submitted bool
	handle    inside.Handle   // nil until Submit has returned
	cancelled error           // why the task should stop, or nil
	lost      bool            // the store no longer has this claim
	result    *storage.Result // nil until the task has ended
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
	c.fetcher.atRisk++
	r.mu.Unlock()

	handle, err := inside.Of(c.fetcher.pool).Source().Submit(r.taskContext(c.Trace), inside.Submission{
		Name: c.Name, Admission: inside.Stored, Attempt: c.Attempt, Due: c.Due,
		Task: func(ctx context.Context) error {
			if c.Unreadable != nil {
				return executor.Permanent(c.Unreadable) // from inside the pool, so that its handlers hear of it
			}
			return c.handler.run(ctx, c.Args)
		},
		Ended: func(outcome inside.Outcome) { r.attemptEnded(c, outcome) },
	})
	switch {
	case errors.Is(err, executor.ErrShutdown):
		r.attemptEnded(c, inside.Outcome{Kind: inside.HandedBack})
		return
	case err != nil: // a decorator has panicked; handed back, the task would be fetched again at once, for ever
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

// logFailure gives the id that `poolhouse tasks retry` needs, which the task's pool and
// its error handlers do not know.
func (r *Replica) logFailure(task storage.Claim, err error) {
	r.log.Error("a stored task has failed for good",
		zap.String("pool", task.Pool), zap.String("task", task.Name), zap.Int64("id", task.ID), zap.Error(err))
}

func (r *Replica) attemptEnded(c *claim, outcome inside.Outcome) {
	result, forGood := c.HandedBack(), false
	switch outcome.Kind {
	case inside.Succeeded:
		result, forGood = c.Succeeded(), true
	case inside.Failed:
		result, forGood = c.Failed(outcome.Err), true
		r.logFailure(c.Claim, outcome.Err)
	case inside.RetryLater:
		result = c.RetryIn(outcome.RetryIn, outcome.Err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if forGood && c.handler.ended != nil && c.result == nil {
		c.announce = func() { c.handler.ended(c.Args, outcome.Err) }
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
	if c.submitted {
		c.fetcher.atRisk--
	}
	chans.Notify(c.fetcher.wake)
	if r.suspect == c {
		r.suspect = nil
	} else if r.suspect != nil {
		chans.Notify(r.suspect.fetcher.wake)
	}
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

// writeResults writes each result as soon as it can. Those that come during one
// write go together in the next.
func (r *Replica) writeResults() {
	var again <-chan time.Time
	for {
		select {
		case <-r.resultsWaiting:
		case <-again:
		case <-r.background.Done():
			return
		}
		// Close does not cancel a write, or it could not tell which results are left.
		ctx, cancel := context.WithTimeout(context.Background(), r.timing.Query)
		left, err := r.writeOnce(ctx)
		cancel()
		again = nil
		if left > 0 {
			again = time.After(pollEvery)
		}
		if err != nil {
			r.noteFailure("writing results", err)
			r.sleep(afterFailure)
		}
	}
}

// writeOnce writes the results that are waiting, and returns how many it had to keep.
// The store leaves out one whose row is locked, or whose claim is gone. It is kept
// until it is written, or until the heartbeat finds that the claim is lost.
func (r *Replica) writeOnce(ctx context.Context) (left int, err error) {
	var batch []*claim
	var results []storage.Result
	r.mu.Lock()
	for _, c := range r.unwritten {
		if c.lost {
			r.releaseLocked(c)
		} else {
			batch, results = append(batch, c), append(results, *c.result)
		}
	}
	r.unwritten = nil
	r.mu.Unlock()
	if len(batch) == 0 {
		return 0, nil
	}

	written, err := r.store.Settle(ctx, results)

	var announcements []func()
	r.mu.Lock()
	for _, id := range written {
		c := r.claims[id]
		r.releaseLocked(c)
		if c.announce != nil {
			announcements = append(announcements, c.announce)
		}
	}
	for _, c := range batch {
		if r.claims[c.ClaimID] != nil {
			r.unwritten = append(r.unwritten, c)
			left++
		}
	}
	r.mu.Unlock()
	for _, announce := range announcements {
		announce()
	}
	return left, err
}

// writeLastResults also hands back the tasks that have ignored their cancellation,
// since the process is about to end under them.
func (r *Replica) writeLastResults(ctx context.Context) (left int, err error) {
	r.mu.Lock()
	for _, c := range r.claims {
		r.endLocked(c, c.HandedBack())
	}
	r.mu.Unlock()
	const tries = 4 // the first may meet a connection that broke while it was idle
	for range tries {
		if left, err = r.writeOnce(ctx); left == 0 {
			return 0, nil
		}
		time.Sleep(pollEvery)
	}
	if err == nil {
		err = errors.New("their rows are locked, or another replica has taken them")
	}
	return left, err
}
