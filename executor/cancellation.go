package executor

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/internal/chans"
)

// cancellation is the context of a task with a future. It acts like the result of
// [context.WithCancelCause], but makes that only once the task asks for Done, which
// a short task never does. That saves a fifth of a tied future's round trip.
type cancellation struct {
	submitter     context.Context // nil unless it can end
	submitterDone <-chan struct{}
	marked        atomic.Pointer[error] // the cause, unless the submitter's context ended first
	made          atomic.Pointer[cancelable]
}

type cancelable struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (c *cancellation) tieTo(submitter context.Context) {
	if done := submitter.Done(); done != nil {
		c.submitter, c.submitterDone = submitter, done
	}
}

// The next five methods call no code of the user's, so they may be used under a lock.

func (c *cancellation) tied() bool { return c.submitter != nil }

func (c *cancellation) submitterEnded() bool {
	if r, ok := c.submitter.(*relay); ok {
		return r.ended()
	}
	return c.tied() && chans.IsClosed(c.submitterDone)
}

func (c *cancellation) ended() bool { return c.marked.Load() != nil || c.submitterEnded() }

// mark is the first half of cancelling, and deliver the second.
func (c *cancellation) mark(cause error) {
	if !c.ended() {
		c.marked.CompareAndSwap(nil, &cause)
	}
}

// explain fills in e's cause. If the submitter's context has it, e gets that context
// to ask later.
func (c *cancellation) explain(e *abandonError) {
	if marked := c.marked.Load(); marked != nil {
		e.cause = *marked
	} else if c.submitterEnded() {
		e.submitter = c.submitter
	} else {
		e.cause = context.Canceled // its group has failed, and is about to cancel it
	}
}

func (c *cancellation) deliver() {
	if made, cause := c.made.Load(), c.marked.Load(); made != nil && cause != nil {
		made.cancel(*cause)
	}
}

// release detaches the context from its parent and its children once the task has ended.
func (c *cancellation) release() {
	if (c.tied() || c.made.Load() != nil) && !c.submitterEnded() {
		c.marked.CompareAndSwap(nil, &errReturned)
	}
	c.deliver()
	if r, ok := c.submitter.(*relay); ok {
		r.release()
	}
}

// catchUp makes ended exact, if the task is tied through a relay.
func (c *cancellation) catchUp() {
	if r, ok := c.submitter.(*relay); ok {
		r.catchUp()
	}
}

func (c *cancellation) get() context.Context {
	c.catchUp()
	if c.made.Load() == nil {
		parent := context.Background()
		if c.tied() && c.marked.Load() == nil {
			parent = c.submitter
		}
		ctx, cancel := context.WithCancelCause(parent)
		if !c.made.CompareAndSwap(nil, &cancelable{ctx, cancel}) {
			cancel(nil)
		}
	}
	c.deliver() // for a mark that came before there was anything to deliver it to
	return c.made.Load().Context
}

func (c *cancellation) Done() <-chan struct{} { return c.get().Done() }
func (c *cancellation) Value(key any) any     { return c.get().Value(key) }

func (c *cancellation) Deadline() (time.Time, bool) {
	if c.tied() {
		return c.submitter.Deadline()
	}
	return time.Time{}, false
}

func (c *cancellation) Err() error {
	if c.catchUp(); c.made.Load() == nil && !c.ended() {
		return nil
	}
	return c.get().Err()
}

// contextWatches watches the submitters' contexts of queued futures, to drop each future when
// its context ends. Futures that share a context share one watch, so its end starts
// one goroutine however many they are.
type contextWatches map[<-chan struct{}]*contextWatch

type contextWatch struct {
	promises    []*promise // in no order
	hasDeadline atomic.Bool
	// begin and end call the user's context, so they run after unlocking, and
	// may do so in either order. Each swaps this pointer. The one that finds it set
	// has come second, and stops the watch.
	stop atomic.Pointer[func() bool]
}

func (all *contextWatches) addLocked(m *promise) {
	p, done := m.pool, m.ctx.submitterDone
	w := (*all)[done]
	if w == nil {
		if *all == nil {
			*all = contextWatches{}
		}
		w = new(contextWatch)
		(*all)[done] = w
		p.sched.afterUnlock(func() { w.begin(m.ctx.submitter, p) })
	}
	m.inWatch = int32(len(w.promises))
	w.promises = append(w.promises, m)
}

func (all *contextWatches) removeLocked(m *promise) {
	w := (*all)[m.ctx.submitterDone]
	last := len(w.promises) - 1
	w.promises[last].inWatch = m.inWatch
	w.promises[m.inWatch], w.promises[last] = w.promises[last], nil
	if w.promises = w.promises[:last]; last > 0 {
		return
	}
	if delete(*all, m.ctx.submitterDone); len(*all) == 0 {
		*all = nil // gives the map's memory back
	}
	m.pool.sched.afterUnlock(w.end)
}

// someHaveEnded reports whether futures are about to be dropped.
func (all *contextWatches) someHaveEnded() bool {
	for done := range *all {
		if chans.IsClosed(done) {
			return true
		}
	}
	return false
}

func (all *contextWatches) someHaveDeadlines() bool {
	for _, w := range *all {
		if w.hasDeadline.Load() {
			return true
		}
	}
	return false
}

func (w *contextWatch) begin(submitter context.Context, p *Pool) {
	_, hasDeadline := chosenDeadline(submitter)
	w.hasDeadline.Store(hasDeadline)
	stop := context.AfterFunc(submitter, func() { w.dropAll(p) })
	if w.stop.Swap(&stop) != nil {
		stop()
	}
}

func (w *contextWatch) end() {
	if stop := w.stop.Swap(new(func() bool)); stop != nil {
		(*stop)()
	}
}

// dropAll lets go of the locks now and then, so that it does not stall the pool.
func (w *contextWatch) dropAll(p *Pool) {
	const batch = 1000
	for more := true; more; {
		p.lock()
		for range min(batch, len(w.promises)) {
			entry := w.promises[len(w.promises)-1].extras.entry
			p.reporter.addLocked(p.reporter.abandonCancelledLocked(p.queue.Remove(entry)))
		}
		more = len(w.promises) > 0
		p.scheduleAndUnlock()
	}
}
