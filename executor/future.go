package executor

import "context"

// Future is the result of a task from [Submit]. It always completes: with what
// the task's last attempt returned, with a [*PanicError], or with [ErrDropped] if
// it never ran. It holds on to the submitter's context for as long as it is kept.
type Future[T any] struct {
	promise promise
	value   T
}

// Done returns a channel that closes when the future completes.
func (f *Future[T]) Done() <-chan struct{} { return f.promise.done.channel() }

// Get waits for the result. If ctx ends first, it returns ctx's error and the
// task carries on.
func (f *Future[T]) Get(ctx context.Context) (T, error) {
	if err := f.promise.done.wait(ctx); err != nil {
		var none T
		return none, err
	}
	return f.value, f.promise.err
}

// Join is [Future.Get], except that a task still in the queue is taken out and
// run on the caller, which ctx does not interrupt. So a task can wait for others
// of its own pool without deadlocking it. The same goes for each retry. Join never
// starts an attempt before it is due, or against a pause or the rate limit.
//
// A task with a [Key] is taken only in its turn. If that could never come, as when
// the caller holds the key, Join returns [ErrRejected] and the task stays queued.
func (f *Future[T]) Join(ctx context.Context) (T, error) {
	if ctx != nil && !f.promise.done.isClosed() {
		if err := f.promise.join(ctx); err != nil {
			var none T
			return none, err
		}
	}
	return f.Get(ctx)
}

// Cancel drops the task if it is queued, which frees its room at once and fails
// the future with [ErrDropped]. A task that waits for a retry fails with its last
// error instead. If the task is running, Cancel cancels its context, and whatever
// it returns stands. A task on its way to a worker is dropped when it gets there.
func (f *Future[T]) Cancel() { f.promise.cancel(context.Canceled) }
