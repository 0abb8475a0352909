package executor

import (
	"context"
	"sync/atomic"

	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// ties watches the submitters' contexts of queued futures, to drop each future when
// its context ends. Futures that share a context share one watch, so its end starts
// one goroutine however many they are.
type ties map[<-chan struct{}]*tie

type tie struct {
	promises list.List[promise]
	// Starting and stopping the watch call the user's context, so both happen after
	// unlocking, and in either order. Whichever comes second finds this set.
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
	links := m.linksMade()
	links.tie = t
	t.promises.PushBack(&links.inTie, m)
}

func (all *ties) removeLocked(m *promise) {
	t := m.links.tie
	t.promises.Remove(&m.links.inTie)
	m.links.tie = nil
	if t.promises.Len() > 0 {
		return
	}
	if delete(*all, m.ctx.submitterDone); len(*all) == 0 {
		*all = nil // gives the map's memory back
	}
	m.pool.sched.afterUnlock(t.unwatch)
}

func (t *tie) watch(submitter context.Context, p *Pool) {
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
		for range min(batch, t.promises.Len()) {
			entry := t.promises.Front().ticket.entry
			p.reporter.addLocked(p.abandonCancelledLocked(p.queue.Remove(entry)))
		}
		more = t.promises.Len() > 0
		p.scheduleAndUnlock()
	}
}
