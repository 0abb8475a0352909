package executor

import (
	"context"
	"fmt"
	"iter"
)

// ForEach calls fn on p for each item, and returns the first error. That error, or
// the end of ctx, stops the batch: no further item is read, and the calls under way
// are cancelled and waited for. A panic in fn is a [*PanicError].
//
// It waits for room whatever the pool's policy. At most twice the pool's Max items
// are in flight, and they take at most half of the queue, so the pool's other users
// still get in and any number of items takes little memory.
//
// Only workers call fn, unless ForEach is called by a task of p. That task then
// calls fn itself rather than wait.
func ForEach[T any](ctx context.Context, p *Pool, items iter.Seq[T], fn func(context.Context, T) error) error {
	b, err := newBatch(ctx, p, items == nil, fn == nil)
	if err != nil {
		return err
	}
	defer b.abort() // in case items panics
	for item := range items {
		if addTo(b.taskSet, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx, item) }, nil) == nil {
			break
		}
		b.await(ctx, wait{atMost: b.window() - 1, untilDecided: true, help: b.nested})
		if b.hasFailed() {
			break
		}
	}
	return b.finish(b.nested)
}

// Map is [ForEach] for calls that have results. It yields them in the items' order,
// and counts unread results among the items in flight.
//
// After a failure, Map yields the results up to the first item that has none, and
// then the first error, once. Leaving the loop early cancels the calls under way and
// waits for them. Nothing runs until the result is ranged over.
func Map[T, R any](ctx context.Context, p *Pool, items iter.Seq[T], fn func(context.Context, T) (R, error)) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		var none R
		b, err := newBatch(ctx, p, items == nil, fn == nil)
		if err != nil {
			yield(none, err)
			return
		}
		defer b.abort()

		results := orderedResults[R]{batch: b, yield: yield}
		for item := range items {
			future := addTo(b.taskSet, func(ctx context.Context) (R, error) { return fn(ctx, item) }, nil)
			if future == nil {
				break
			}
			results.unread = append(results.unread, future)
			if !results.yieldDownTo(b.window()-1) || b.hasFailed() {
				break
			}
		}
		if results.yieldDownTo(0); results.unwanted {
			return
		}
		if err := b.finish(b.nested); err != nil {
			yield(none, err)
		}
	}
}

// batch is the state of one ForEach or Map.
type batch struct {
	*taskSet
	nested bool
}

func newBatch(ctx context.Context, p *Pool, nilItems, nilFunction bool) (batch, error) {
	switch {
	case p == nil || ctx == nil || nilFunction:
		return batch{}, p.nilArgument(ctx)
	case nilItems:
		return batch{}, fmt.Errorf("pool %q: the sequence of items is nil", p.name)
	case ctx.Err() != nil:
		return batch{}, endOf(ctx)
	}
	b := batch{newTaskSet(ctx, p), p.isCalledByOwnTask(ctx)}
	b.alwaysWaits = true
	return b, nil
}

// mostWorkersInBatch stands in for a larger Max, which would leave memory unbounded.
const mostWorkersInBatch = 4096

// window returns how many items may be in flight. It follows a reload.
func (b batch) window() int {
	s := b.pool.Settings()
	workers := min(s.Max, mostWorkersInBatch)
	return workers + min(workers, s.QueueCapacity/2)
}

// hasFailed reports whether a task has failed. The end of the caller's context is
// left to the next submission, since a batch with no more items is complete.
func (b batch) hasFailed() bool {
	_, err := b.decision()
	return err != nil
}

// abort cancels whatever is still in flight, and waits for it.
func (b batch) abort() {
	b.cancel(nil)
	b.await(b.ctx, wait{})
}

// orderedResults passes a Map's results on in the order of their items.
type orderedResults[R any] struct {
	batch    batch
	yield    func(R, error) bool
	unread   []*Future[R]
	unwanted bool // the loop over the results has ended
}

// yieldDownTo yields the results that are there, and waits for more while over
// atMost are unread. It returns false once no more will be yielded.
func (o *orderedResults[R]) yieldDownTo(atMost int) bool {
	for len(o.unread) > 0 && !o.unwanted {
		next := o.unread[0]
		if !next.promise.done.isClosed() {
			if len(o.unread) <= atMost {
				break
			}
			o.batch.await(o.batch.ctx, wait{task: &next.promise, help: o.batch.nested})
		}
		if next.promise.err != nil {
			return false
		}
		o.unread[0], o.unread = nil, o.unread[1:]
		o.unwanted = !o.yield(next.value, nil)
	}
	return !o.unwanted
}
