package executor

import (
	"context"
	"fmt"
	"iter"

	"github.com/poolhouse/poolhouse/internal/ctxchain"
)

// ForEach calls fn on p for each item, and returns the first error. That error, or
// the end of ctx, stops the batch: no further item is read, and the calls under way
// are cancelled and waited for. A panic in fn is a [*PanicError].
//
// It waits for room whatever the pool's policy, and its items neither expire nor are
// evicted. At most twice the pool's Max items are in flight, and they take at most half
// of the queue, so the pool's other users still get in and any number of items takes
// little memory. Since it never fills the queue, it uses workers beyond Core only under
// [Eager], [Adaptive] or without a queue.
//
// Only workers call fn, unless ForEach is called by a task of p. That task then
// calls fn itself rather than wait.
func ForEach[T any](ctx context.Context, p *Pool, items iter.Seq[T], fn func(context.Context, T) error) error {
	b, err := newBatch(ctx, p, items == nil, fn == nil)
	if err != nil {
		return err
	}
	defer b.abort() // in case items panics
	var failed bool
	mayGoOn := func() bool { failed = b.decided; return failed || b.hasRoomLocked(b.unfinished) }
	for item := range items {
		if addTo(b.taskSet, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx, item) }, nil) == nil {
			break
		}
		if b.waitUntil(mayGoOn, b.nested); failed {
			break
		}
	}
	b.failIfEnded(ctx)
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
			if results.unread = append(results.unread, future); !results.yieldUntilThereIsRoom() {
				break
			}
		}
		b.failIfEnded(ctx)
		if results.yieldTheRest(); results.unwanted {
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
	b := batch{newTaskSet(ctxchain.Detach(ctx), p), p.workers.isCalledByOwnTask(ctx)}
	b.isBatch = true
	return b, nil
}

// mostWorkersInBatch stands in for a larger Max, which would leave memory unbounded.
const mostWorkersInBatch = 4096

// hasRoomLocked reports whether a batch with that many items in flight takes another.
func (b batch) hasRoomLocked(inFlight int) bool {
	workers := min(b.pool.limitLocked(), mostWorkersInBatch)
	places := min(workers, b.pool.settings.QueueCapacity/2)
	return inFlight < workers+places && b.queued < max(places, 1)
}

// failIfEnded follows the last item. A source that watches ctx ends early and without a
// word when ctx does, so there may be items that were never read.
func (b batch) failIfEnded(ctx context.Context) {
	if err := endOf(ctx); err != nil {
		b.fail(err)
	}
}

// abort cancels whatever is still in flight, and waits for it.
func (b batch) abort() {
	b.cancel(nil)
	b.waitUntil(nil, false)
}

// orderedResults passes a Map's results on in the order of their items.
type orderedResults[R any] struct {
	batch    batch
	yield    func(R, error) bool
	unread   []*Future[R]
	unwanted bool // the loop over the results has ended
}

// yieldUntilThereIsRoom reports whether the batch should go on to its next item.
func (o *orderedResults[R]) yieldUntilThereIsRoom() bool {
	b := o.batch
	for o.yieldFinished() {
		var failed, hasRoom bool
		b.waitUntil(func() bool {
			failed, hasRoom = b.decided, b.hasRoomLocked(len(o.unread))
			return failed || hasRoom || o.nextIsFinished()
		}, b.nested)
		if failed || hasRoom {
			return !failed
		}
	}
	return false
}

func (o *orderedResults[R]) yieldTheRest() {
	for o.yieldFinished() && len(o.unread) > 0 {
		o.batch.waitUntil(o.nextIsFinished, o.batch.nested)
	}
}

func (o *orderedResults[R]) nextIsFinished() bool {
	return len(o.unread) > 0 && o.unread[0].promise.done.isClosed()
}

// yieldFinished yields the results that are there. It returns false once no more will be.
func (o *orderedResults[R]) yieldFinished() bool {
	for !o.unwanted && o.nextIsFinished() {
		next := o.unread[0]
		if next.promise.err != nil {
			return false
		}
		o.unread[0], o.unread = nil, o.unread[1:]
		o.unwanted = !o.yield(next.value, nil)
	}
	return !o.unwanted
}
