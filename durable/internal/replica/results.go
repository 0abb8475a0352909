package replica

import (
	"context"
	"errors"
	"time"

	"github.com/poolhouse/poolhouse/internal/taskstore"
)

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
	var results []taskstore.Result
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
	for _, ticket := range written {
		c := r.claims[ticket]
		r.releaseLocked(c)
		if c.announce != nil {
			announcements = append(announcements, c.announce)
		}
	}
	for _, c := range batch {
		if r.claims[c.Ticket] != nil {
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
