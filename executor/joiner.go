package executor

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// joiner is a set of tasks that someone waits for: those of Join, InvokeAll,
// InvokeAny, a Group or a batch. Whoever waits can help by running the queued ones,
// which is how a task waits for others of its own pool without deadlocking it.
type joiner struct {
	// These never change.
	pool *Pool
	// awaitedBy lists the other pools that have a task waiting for these.
	awaitedBy *poolChain
	// decides reports whether a task that ends with err makes the others pointless.
	// cancel then ends the context that they are tied to. Both may be nil.
	decides func(err error) bool
	cancel  context.CancelCauseFunc
	// A batch waits for room whatever the policy, and hears of each task's progress.
	isBatch bool

	// Guarded by the pool's locks.
	unfinished, queued int
	ready              list.List[promise] // the queued tasks that could start
	decided            bool
	decisive           *promise // the task that decided, if one did
	err                error    // what it was decided with
	inPool             list.Link[joiner]

	// changed is nil while nobody waits. It is closed when the joiner is decided, when
	// its last task ends and, if helping, when one becomes ready.
	changed chan struct{}
	helping bool
}

// newJoiner is for tasks that the code with this context will wait for.
func newJoiner(ctx context.Context, p *Pool) *joiner {
	return &joiner{pool: p, awaitedBy: enclosingTask(ctx).occupiedPools(p)}
}

// wait describes one call of [joiner.await].
type wait struct {
	// overLocked can end the wait before every task has ended. It may be nil.
	overLocked    func() bool
	interruptible bool // by the end of the context
	help          bool
	mustOutlast   bool // it goes on even in a deadlock, since it has done all it can about that
}

// await waits as w says. Tasks that it runs have the task of ctx as their caller. It
// returns an error only if the wait would deadlock.
func (j *joiner) await(ctx context.Context, w wait) error {
	var interrupt <-chan struct{}
	if w.interruptible {
		interrupt = ctx.Done()
	}
	for p, deadlock := j.pool, ""; ; {
		p.lock()
		if w.help {
			p.sched.advanceLocked() // for a retry that is due, or a task that has expired
		}
		if w.overLocked != nil && w.overLocked() || j.unfinished == 0 || isClosed(interrupt) {
			j.wakeLocked() // anyone else who waits must look again for themselves
			p.scheduleAndUnlock()
			return nil
		}
		if next, found := j.takeLocked(w.help, deadlock != ""); found {
			r := p.startLocked(&next, onCaller)
			p.scheduleAndUnlock()
			r.runOnCaller(ctx)
			deadlock = ""
			continue
		}
		if deadlock != "" && j.nextToHelpLocked() == nil {
			p.scheduleAndUnlock()
			return fmt.Errorf("pool %q: %w; waiting for it would deadlock: %s", p.name, ErrRejected, deadlock)
		}
		changed := j.subscribeLocked(w.help)
		deadlock = ""
		p.scheduleAndUnlock()

		if _, hasDeadline := ctx.Deadline(); !hasDeadline || !w.interruptible {
			if goroutine := taskGoroutine(); goroutine != 0 {
				deadlock = (&stall{pool: p, joiner: j, over: changed, interrupt: interrupt, cannotFail: w.mustOutlast}).wait(goroutine)
				continue
			}
		}
		select {
		case <-changed:
		case <-interrupt:
		}
	}
}

// takeLocked removes a job from the queue for the waiting goroutine to run.
func (j *joiner) takeLocked(help, deadlocked bool) (job, bool) {
	if (deadlocked || help && j.ready.Len() > 0) && j.pool.whereToStartLocked(fromItsCaller) != nowhere {
		if next := j.nextToHelpLocked(); next != nil {
			return j.pool.queue.Remove(next), true
		}
	}
	return job{}, false
}

// nextToHelpLocked returns one of the joiner's tasks that is ready or, failing that,
// another ready task whose key they wait for. It returns nil if there is none.
func (j *joiner) nextToHelpLocked() *queue.Entry[ticket] {
	if m := j.ready.Front(); m != nil {
		return m.ticket.entry
	}
	for holder := range j.pool.queue.Holders(j.owns) {
		if holder.Ready() {
			return holder
		}
	}
	return nil
}

func (j *joiner) owns(e *queue.Entry[ticket]) bool { return e.Job.Ticket.joiner() == j }

func (j *joiner) subscribeLocked(help bool) <-chan struct{} {
	if j.changed == nil {
		j.changed = make(chan struct{})
	}
	j.helping = j.helping || help
	if help && j.ready.Len() > 0 && !j.inPool.Listed() {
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
		j.changed, j.helping = nil, false
	}
}

func (j *joiner) offerLocked(m *promise) {
	m.inJoiner = new(list.Link[promise])
	j.ready.PushBack(m.inJoiner, m)
	if j.helping {
		j.wakeLocked()
	}
}

func (j *joiner) leftQueueLocked(m *promise) {
	if m.inJoiner != nil {
		j.ready.Remove(m.inJoiner)
		m.inJoiner = nil
	}
	if j.queued--; j.isBatch {
		j.wakeLocked()
	}
}

func (j *joiner) completedLocked(m *promise) {
	if j.unfinished--; j.unfinished == 0 || j.isBatch {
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
func (c *crew) isCalledByOwnTask(ctx context.Context) bool {
	p := c.pool
	if enclosingTask(ctx).occupies(p) {
		return true
	}
	goroutine := taskGoroutine()
	if goroutine == 0 {
		return false
	}
	p.lock()
	defer p.unlock()
	return c.includes(goroutine)
}
