package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// Close hands back the tasks that the replica still has, and closes the database.
// It waits until ctx ends at most, and the work then finishes in the background.
func (r *Replica) Close(ctx context.Context) {
	r.closeOnce.Do(func() {
		r.mu.Lock()
		r.closed = true
		r.mu.Unlock()
		r.stopBackground()

		left := make(chan struct{})
		go r.leave(sync.OnceFunc(func() { close(left) }))
		// Even a stop that has run out of time is worth a moment, because tasks that are
		// not handed back wait out the lease.
		select {
		case <-left:
		case <-time.After(lateReply):
			select {
			case <-left:
			case <-ctx.Done():
			case <-time.After(r.timing.Close):
			}
		}
		for _, task := range r.stillRunning() {
			r.log.Warn("a stored task has ignored its cancellation; it goes back to the store when it returns, "+
				"or when this replica's lease has run out", fieldsOf(task)...)
		}
	})
}

func (r *Replica) stillRunning() (tasks []storage.Claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.claims {
		if c.submitted && c.result == nil {
			tasks = append(tasks, c.Claim)
		}
	}
	return tasks
}

// leave calls done when Close need wait no longer. It goes on after that for as long as a handler
// still runs and the lease lasts. Handed back, that task would run on two replicas at once.
func (r *Replica) leave(done func()) {
	defer done()
	r.loops.Wait()
	r.cancel(executor.ErrShutdown, func(*claim) bool { return true })
	r.abandon(r.stillRunning())

	for {
		running := len(r.stillRunning()) // first, so that the write below misses no result
		if left, err := r.writeLastResults(); err != nil {
			r.log.Warn("the store did not get this replica's last results; those tasks run again once its lease has run out",
				zap.Int("tasks", left+running), zap.Error(err))
			break
		}
		if running == 0 {
			r.giveUpLease()
			break
		}
		if !r.holdsLease() {
			break
		}
		select {
		case <-r.resultsWaiting:
		case <-time.After(pollEvery):
			done() // the drain has given the handlers their time
		}
	}

	r.failures.Close()
	r.mu.Lock()
	if r.lease.expiry != nil {
		r.lease.expiry.Stop()
	}
	r.mu.Unlock()
	if err := r.store.Close(); err != nil {
		r.log.Debug("the store did not close cleanly", zap.Error(err))
	}
}

// abandon tells whoever rescues the tasks that there was no crash. The process may end at any moment.
func (r *Replica) abandon(tasks []storage.Claim) {
	if len(tasks) == 0 {
		return
	}
	var marks []storage.Result
	for _, task := range tasks {
		marks = append(marks, task.Marked(storage.Abandoned))
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.Close)
	defer cancel()
	if _, err := r.store.Settle(ctx, marks); err != nil {
		r.log.Debug("the replica could not mark the tasks that it leaves running", zap.Error(err))
	}
}

func (r *Replica) writeLastResults() (left int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.Close)
	defer cancel()
	const tries = 4 // the first may meet a connection that broke while it was idle
	for range tries {
		if left, err = r.writeOnce(ctx); left == 0 {
			break
		}
		time.Sleep(pollEvery)
	}
	if left > 0 && err == nil {
		err = errors.New("their rows are locked, or another replica has taken them")
	}
	r.mu.Lock()
	for _, c := range r.unwritten {
		r.takenAway = append(r.takenAway, c.ClaimID)
	}
	r.mu.Unlock()
	if err := r.acquit(ctx); err != nil {
		r.log.Debug("the replica could not clear the tasks that it had lost", zap.Error(err))
	}
	return left, err
}

func (r *Replica) giveUpLease() {
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.Close)
	defer cancel()
	if err := r.store.Leave(ctx, r.id); err != nil {
		r.log.Debug("the replica could not give up its lease", zap.Error(err))
	}
}
