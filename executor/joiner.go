package executor

import (
	"context"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// joiner is a set of tasks that someone waits for: those of Join, InvokeAll,
// InvokeAny, a Group or a batch. Whoever waits can help by running the queued ones,
// which is how a task waits for others of its own pool without deadlocking it.
type joiner struct {
	// These never change.
	pool *Pool
	// decides reports whether a task that ends with err makes the others pointless.
	// cancel then ends the context that they are tied to. Both may be nil.
	decides     func(err error) bool
	cancel      context.CancelCauseFunc
	alwaysWaits bool // its submissions wait for room whatever the policy

	// Guarded by the pool's locks.
	unfinished int
	ready      list.List[promise] // the queued tasks that could start
	decided    bool
	decisive   *promise // the task that decided, if one did
	err        error    // what it was decided with
	inPool     list.Link[joiner]

	// changed is nil while nobody waits. It is closed when the joiner is decided, when
	// at most wakeAt tasks are unfinished and, if helping, when one becomes ready.
	changed chan struct{}
	wakeAt  int
	helping bool
}

// wait describes one call of [joiner.await].
type wait struct {
	// It ends when at most atMost tasks are unfinished or, if given, when task has ended.
	atMost int
	task   *promise
	// It also ends when the joiner is decided, or when the context ends.
	untilDecided, interruptible bool
	help                        bool
}

// await waits as w says. Tasks that it runs have the task of ctx as their caller.
func (j *joiner) await(ctx context.Context, w wait) {
	var interrupt <-chan struct{}
	if w.interruptible {
		interrupt = ctx.Done()
	}
	for p := j.pool; ; {
		p.lock()
		if w.help {
			p.sched.advanceLocked() // for a retry that is due, or a task that has expired
		}
		if j.isOverLocked(w) || isClosed(interrupt) {
			j.wakeLocked() // anyone else who waits must look again for themselves
			p.scheduleAndUnlock()
			return
		}
		if m := j.ready.Front(); w.help && m != nil && p.whereToStartLocked(fromItsCaller) != nowhere {
			next := p.queue.Remove(m.ticket.entry)
			r := p.startLocked(&next, onCaller)
			p.scheduleAndUnlock()
			r.runOnCaller(ctx)
			continue
		}
		changed := j.subscribeLocked(w)
		p.scheduleAndUnlock()
		select {
		case <-changed:
		case <-interrupt:
		}
	}
}

func (j *joiner) isOverLocked(w wait) bool {
	return j.unfinished <= w.atMost || w.task != nil && w.task.done.isClosed() || w.untilDecided && j.decided
}

func (j *joiner) subscribeLocked(w wait) <-chan struct{} {
	if j.changed == nil {
		j.changed = make(chan struct{})
	}
	j.wakeAt, j.helping = max(j.wakeAt, w.atMost), j.helping || w.help
	if w.task != nil {
		j.wakeAt = Unbounded
	}
	if w.help && j.ready.Len() > 0 && !j.inPool.Listed() {
		j.pool.joiners.PushBack(&j.inPool, j)
	}
	return j.changed
}

func (j *joiner) wakeLocked() {
	if j.inPool.Listed() {
		j.pool.joiners.Remove(&j.inPool)
	}
	if j.changed != nil {
		close(j.changed)
		j.changed, j.wakeAt, j.helping = nil, 0, false
	}
}

func (j *joiner) offerLocked(m *promise) {
	j.ready.PushBack(&m.linksMade().inJoiner, m)
	if j.helping {
		j.wakeLocked()
	}
}

func (j *joiner) completedLocked(m *promise) {
	if j.unfinished--; j.unfinished <= j.wakeAt {
		j.wakeLocked()
	}
	if !j.decided && j.decides != nil && j.decides(m.err) {
		j.decisive = m
		j.decideLocked(m.err)
	}
}

// decideLocked keeps the other tasks from starting, and cancels those that have.
func (j *joiner) decideLocked(err error) {
	j.decided, j.err = true, err
	j.pool.sched.afterUnlock(func() { j.cancel(err) })
	j.wakeLocked()
}

// fail decides the joiner with an error that no task returned, unless it is decided already.
func (j *joiner) fail(err error) {
	j.pool.lock()
	defer j.pool.scheduleAndUnlock()
	if !j.decided {
		j.decideLocked(err)
	}
}

// decision returns the task that decided the joiner, if one did, and the error.
func (j *joiner) decision() (*promise, error) {
	j.pool.lock()
	defer j.pool.unlock()
	return j.decisive, j.err
}

// isCalledByOwnTask reports whether waiting here would keep one of the pool's own
// tasks waiting. The context shows that, even through other pools. Without the
// task's context, the goroutine does.
func (p *Pool) isCalledByOwnTask(ctx context.Context) bool {
	if enclosingTask(ctx).occupies(p) {
		return true
	}
	if callstack.Tasks() == 0 {
		return false
	}
	goroutine := inspect.Goroutine()
	p.lock()
	defer p.unlock()
	return p.crew.includes(goroutine)
}
