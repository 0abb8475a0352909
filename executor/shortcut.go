package executor

import (
	"sync"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// Plain jobs pass through a busy pool by two shortcuts. Each takes only one of the
// pool's locks, so that submitters and workers do not meet. Neither decides anything:
// the scheduler allows them while it knows what the full path would do, and while
// that could not call for any further change.

// gate is the submitters' side of a pool.
type gate struct {
	fifo bool // never changes

	mu       sync.Mutex
	credit   int // how many plain jobs admission would certainly queue
	accepted uint64
	timed    bool // whether a job notes when it was accepted
	tail     queue.Tail[ticket]
}

// queueOnCredit is the submitters' shortcut. It reports whether it accepted j.
func (p *Pool) queueOnCredit(j *job) bool {
	g := &p.gate
	g.mu.Lock()
	if g.credit <= 0 {
		g.mu.Unlock()
		return false
	}
	g.credit--
	g.accepted++
	if g.timed {
		j.Since = p.now()
	}
	g.tail.Push(j)
	g.mu.Unlock()
	return true
}

// swap is the workers' shortcut, for a holder of Pool.mu. It exchanges a plain job
// that has ended for the next one, if that is plain too, and reports whether it did.
func (w *worker) swap() bool {
	p := w.pool
	if !p.sched.swapAllowed || !w.job.Ticket.plain() || w.outcome == toBeRetried {
		return false
	}
	if entry, found := p.queue.Peek(); !found || entry != nil && !entry.Job.Ticket.plain() {
		return false
	}
	var now instant
	if p.tally.watched.Load() {
		now = p.now()
	}
	p.tally.attemptEnded(&w.runner, now)
	w.forgetJob()
	p.queue.PopInto(&w.job)
	w.begin(now)
	return true
}

func (s *scheduler) allowShortcutsLocked() {
	p := s.pool
	// A pace must count each start, and its answer changes with the time.
	paced := p.pace.paused || p.pace.limited()

	// A swap makes room, which a waiter would want, and does not look for expired tasks.
	s.swapAllowed = !paced && p.admission.waiters.all.Len() == 0 && p.settings.QueueTimeout == 0 &&
		p.whereToStartLocked(fromQueueAfterATask) == onIdleWorker

	p.gate.credit = 0
	switch {
	case paced, p.whereToStartLocked(fromSubmitter) != nowhere:
	case p.state != Running, !p.gate.fifo, p.drain.begun: // the next job is refused, ranked, or noted for the drain
	case p.settings.QueueTimeout > 0 && s.expiryLocked() == never: // the next job must set the alarm
	default:
		p.gate.credit = p.admission.roomLocked()
	}
}

// lockForNextJob takes Pool.mu. A worker whose tasks are tiny first stands back from
// a held lock for a few microseconds. Workers then take several turns in a row instead
// of passing the queue between their caches for each task, which halves the cost of an
// empty task. With longer tasks, or on one core, that would only waste time.
func (w *worker) lockForNextJob() {
	const tries, pause, memory = 4, 3000, 8
	p, locked := w.pool, false
	for try := 0; w.patience > 0 && try < tries; try++ {
		if locked = p.mu.TryLock(); locked {
			break
		}
		for range pause { // spins, since a yield could cost a busy process milliseconds
		}
	}
	if !locked {
		p.mu.Lock()
	}
	// Its tasks count as tiny for a while if no other task succeeded during its last one.
	if p.tally.succeeded <= w.succeededBefore+1 && w.hasCompany {
		w.patience = memory
	} else if w.patience > 0 {
		w.patience--
	}
	w.succeededBefore = p.tally.succeeded
}
