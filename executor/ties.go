package executor

import (
	"context"
	"sync/atomic"
)

// ties watches the submitters' contexts of queued futures, to drop each future when
// its context ends. Futures that share a context share one watch, so its end starts
// one goroutine however many they are.
type ties map[<-chan struct{}]*tie

type tie struct {
	promises    []*promise // in no order
	hasDeadline atomic.Bool
	// watch and unwatch call the user's context, so they run after unlocking, and
	// may do so in either order. Each swaps this pointer. The one that finds it set
	// has come second, and stops the watch.
	stop atomic.Pointer[func() bool]
}

func (all *ties) addLocked(m *promise) {
	p, done := m.pool, m.ctx.submitterDone
	t := (*all)[done]
	if t == nil {
		if *all == nil {
			*all = ties{}
		}
		t = new(tie)
		(*all)[done] = t
		p.sched.afterUnlock(func() { t.watch(m.ctx.submitter, p) })
	}
	m.inTie = int32(len(t.promises))
	t.promises = append(t.promises, m)
}

func (all *ties) removeLocked(m *promise) {
	t := (*all)[m.ctx.submitterDone]
	last := len(t.promises) - 1
	t.promises[last].inTie = m.inTie
	t.promises[m.inTie], t.promises[last] = t.promises[last], nil
	if t.promises = t.promises[:last]; last > 0 {
		return
	}
	if delete(*all, m.ctx.submitterDone); len(*all) == 0 {
		*all = nil // gives the map's memory back
	}
	m.pool.sched.afterUnlock(t.unwatch)
}

// someHaveEnded reports whether futures are about to be dropped.
func (all *ties) someHaveEnded() bool {
	for done := range *all {
		if isClosed(done) {
			return true
		}
	}
	return false
}

func (all *ties) someHaveDeadlines() bool {
	for _, t := range *all {
		if t.hasDeadline.Load() {
			return true
		}
	}
	return false
}

func (t *tie) watch(submitter context.Context, p *Pool) {
	_, hasDeadline := submitter.Deadline()
	t.hasDeadline.Store(hasDeadline)
	stop := context.AfterFunc(submitter, func() { t.dropAll(p) })
	if t.stop.Swap(&stop) != nil {
		stop()
	}
}

func (t *tie) unwatch() {
	if stop := t.stop.Swap(new(func() bool)); stop != nil {
		(*stop)()
	}
}

// dropAll lets go of the locks now and then, so that it does not stall the pool.
func (t *tie) dropAll(p *Pool) {
	const batch = 1000
	for more := true; more; {
		p.lock()
		for range min(batch, len(t.promises)) {
			entry := t.promises[len(t.promises)-1].ticket.entry
			p.reporter.addLocked(p.reporter.abandonCancelledLocked(p.queue.Remove(entry)))
		}
		more = len(t.promises) > 0
		p.scheduleAndUnlock()
	}
}
