package executor

import (
	"fmt"
	"sync"
	"time"
)

// A task that waits for room keeps its worker and its key meanwhile. If only such
// tasks could make the room, they would wait for ever, so one of them is refused.

// deadlockRecheck is how often a waiting task looks again. Nearly every deadlock is
// found at once, by the last task to join it. A few arise later, as when Max is lowered.
const deadlockRecheck = time.Second

// stalled is shared by all pools, because the tasks of one can wait for another.
var stalled = stalledTasks{byGoroutine: map[uint64]*waiter{}}

// stalledTasks knows the goroutines that run a task, and wait for room without a deadline.
type stalledTasks struct {
	mu          sync.Mutex // taken before any pool's locks
	byGoroutine map[uint64]*waiter
}

func (s *stalledTasks) add(goroutine uint64, w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byGoroutine[goroutine] = w
}

func (s *stalledTasks) remove(goroutine uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byGoroutine, goroutine)
}

// breakDeadlock says why the goroutine's wait can never end, or returns "" if it
// can. After a reason, the goroutine must give up: the others in the deadlock no
// longer count it as stalled, so that only one of them is refused.
func (s *stalledTasks) breakDeadlock(goroutine uint64) (why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	awaited, why := s.awaitedBy(s.byGoroutine[goroutine])
	reached := map[uint64]bool{}
	for len(awaited) > 0 {
		next := awaited[0]
		if awaited = awaited[1:]; reached[next] {
			continue
		}
		reached[next] = true
		further, _ := s.awaitedBy(s.byGoroutine[next])
		if further == nil {
			return ""
		}
		for _, other := range further {
			if !reached[other] {
				awaited = append(awaited, other)
			}
		}
	}
	if !reached[goroutine] {
		return "" // the deadlock is among others, and one of them will break it
	}
	delete(s.byGoroutine, goroutine)
	return "waiting for room would deadlock: " + why
}

// awaitedBy returns the stalled goroutines of which one must move before w can get
// in. It returns nil if anything else could let it in.
func (s *stalledTasks) awaitedBy(w *waiter) (goroutines []uint64, why string) {
	p := w.pool
	p.lock()
	defer p.unlock()
	if !w.inAll.Listed() || p.sched.expiryLocked() != never {
		return nil, ""
	}
	if holders := s.keyHoldersAwaitedLocked(w); holders != nil {
		return holders, fmt.Sprintf("key %q is held by a task that waits for room, and the queue's room is taken by tasks that wait for such keys", w.job.Ticket.key)
	}
	return s.workersAwaitedLocked(p), "every worker is itself waiting for room; use policy caller-runs, another pool, or a context with a deadline"
}

// keyHoldersAwaitedLocked is for a waiter whose key is held by a stalled task, while
// the room that it could have is taken by tasks that wait for stalled tasks' keys.
func (s *stalledTasks) keyHoldersAwaitedLocked(w *waiter) (holders []uint64) {
	p, wanted := w.pool, w.job.Ticket
	if !wanted.hasKey() {
		return nil
	}
	var behind int
	var holdsWanted bool
	for r := range p.crew.running {
		t, goroutine := r.job.Ticket, r.goroutine.Load()
		if !t.hasKey() || s.byGoroutine[goroutine] == nil {
			continue
		}
		if t.key == wanted.key {
			if p.keyIsFullLocked(wanted) {
				return []uint64{goroutine}
			}
			holdsWanted = true
		}
		holders = append(holders, goroutine)
		behind += p.queue.QueuedWithKey(t.key)
	}
	if !holdsWanted || behind < p.settings.QueueCapacity {
		return nil
	}
	return holders
}

// workersAwaitedLocked is for a pool where every task that has a worker or a key is stalled.
func (s *stalledTasks) workersAwaitedLocked(p *Pool) (goroutines []uint64) {
	if p.whereToStartLocked(fromItsCaller) == nowhere || p.whereToStartLocked(fromQueue) != nowhere && p.queue.Delayed() > 0 {
		return nil // time or a Resume will start something
	}
	for r := range p.crew.running {
		if r.worker == "" && !r.job.Ticket.hasKey() {
			continue
		}
		goroutine := r.goroutine.Load()
		if s.byGoroutine[goroutine] == nil {
			return nil
		}
		goroutines = append(goroutines, goroutine)
	}
	return goroutines
}
