package executor

import (
	"context"
	"fmt"

	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/ctxchain"
)

// joinSet is a set of tasks that someone waits for: those of Get, Join, InvokeAll,
// InvokeAny, a Group or a batch. Whoever waits can help by running the queued ones,
// which is how a task waits for others of its own pool without deadlocking it.
type joinSet struct {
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
	running            list.List[runner]
	decided            bool
	decisive           *promise // the task that decided, if one did
	err                error    // what it was decided with
	inPool             list.Link[joinSet]

	// changed is nil while nobody waits. It is closed when the set is decided, when
	// its last task ends and, if helping, when one becomes ready.
	changed chan struct{}
	helping bool
}

// newJoinSet is for tasks that the code with this context will wait for.
func newJoinSet(ctx context.Context, p *Pool) *joinSet {
	return &joinSet{pool: p, awaitedBy: enclosingTask(ctx).occupiedPools(p)}
}

// wait describes one call of [joinSet.await].
type wait struct {
	// overLocked can end the wait before every task has ended. It may be nil.
	overLocked    func() bool
	interruptible bool // by the end of the context
	help          bool
	aside         bool // a task that it runs gets a goroutine of its own, so that the wait can still be interrupted
	mustOutlast   bool // it goes on even in a deadlock, since it has done all it can about that
}

// await waits as w says. Tasks that it runs have the task of ctx as their caller. It
// returns an error only if the wait would deadlock.
func (set *joinSet) await(ctx context.Context, w wait) error {
	var interrupt <-chan struct{}
	if w.interruptible {
		interrupt = ctx.Done()
	}
	var asides []*runner
	for p, stuck := set.pool, (deadlock{}); ; {
		p.lock()
		if w.help {
			p.sched.advanceLocked() // for a retry that is due, or a task that has expired
		}
		if w.overLocked != nil && w.overLocked() || set.unfinished == 0 || chans.IsClosed(interrupt) {
			p.workers.leaveLocked(asides)
			set.wakeLocked() // anyone else who waits must look again for themselves
			p.scheduleAndUnlock()
			return nil
		}
		if next, found := set.takeLocked(w.help, stuck.found()); found {
			r := p.startLocked(&next, onCaller)
			p.scheduleAndUnlock()
			if w.aside && r != nil {
				r.awaitedByOthers, asides = true, append(asides, r)
				go r.runOnCaller(ctxchain.Detach(ctx))
			} else {
				r.runOnCaller(ctx)
			}
			stuck = deadlock{}
			continue
		}
		if stuck.found() && stuck.remedy != runATask && set.nextToHelpLocked() == nil {
			p.workers.leaveLocked(asides)
			p.scheduleAndUnlock()
			return fmt.Errorf("pool %q: %w; waiting for it would deadlock: %s", p.name, ErrRejected, stuck.why)
		}
		changed := set.subscribeLocked(w.help)
		stuck = deadlock{}
		p.passOnTrialLocked()
		p.scheduleAndUnlock()

		_, hasDeadline := chosenDeadline(ctx)
		if givesUp := hasDeadline && w.interruptible; !givesUp || w.aside {
			if goroutine := taskGoroutine(); goroutine != 0 {
				stuck = (&blockedTask{
					pool: p, goroutine: goroutine, joinSet: set, over: changed, interrupt: interrupt, cannotFail: w.mustOutlast, givesUp: givesUp,
				}).wait()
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
func (set *joinSet) takeLocked(help, deadlocked bool) (job, bool) {
	if (deadlocked || help && set.ready.Len() > 0) && set.pool.whereToStartLocked(fromItsCaller) != nowhere {
		if next := set.nextToHelpLocked(); next != nil {
			return set.pool.queue.Remove(next), true
		}
	}
	return job{}, false
}

// nextToHelpLocked returns one of the set's tasks that is ready or, failing that,
// another ready task whose key they wait for. It returns nil if there is none.
func (set *joinSet) nextToHelpLocked() *queue.Entry[extras] {
	if m := set.ready.Front(); m != nil {
		return m.extras.entry
	}
	for key := range set.pool.queue.AwaitedKeys(set.owns) {
		for holder := range set.pool.queue.Holders(key) {
			if holder.Ready() {
				return holder
			}
		}
	}
	return nil
}

func (set *joinSet) owns(e *queue.Entry[extras]) bool { return e.Job.Extras.joinSet() == set }

func (set *joinSet) subscribeLocked(help bool) <-chan struct{} {
	if set.changed == nil {
		set.changed = make(chan struct{})
	}
	set.helping = set.helping || help
	if help && set.ready.Len() > 0 && !set.inPool.Listed() {
		set.pool.joinSets.PushBack(&set.inPool, set)
	}
	return set.changed
}

func (set *joinSet) wakeLocked() {
	if set.inPool.Listed() {
		set.pool.joinSets.Remove(&set.inPool)
	}
	if set.changed != nil {
		close(set.changed)
		set.changed, set.helping = nil, false
	}
}

func (set *joinSet) offerLocked(m *promise) {
	m.inJoinSet = new(list.Link[promise])
	set.ready.PushBack(m.inJoinSet, m)
	if set.helping {
		set.wakeLocked()
	}
}

func (set *joinSet) leftQueueLocked() {
	if set.queued--; set.isBatch {
		set.wakeLocked()
	}
}

func (set *joinSet) completedLocked(m *promise) {
	if set.unfinished--; set.unfinished == 0 || set.isBatch {
		set.wakeLocked()
	}
	if !set.decided && set.decides != nil && set.decides(m.err) {
		set.decisive = m
		set.decideLocked(m.err)
	}
}

// decideLocked keeps the other tasks from starting, and cancels those that have.
func (set *joinSet) decideLocked(err error) {
	set.decided, set.err = true, err
	set.pool.sched.afterUnlock(func() { set.cancel(err) })
	set.wakeLocked()
}

// fail decides the set with an error that no task returned, unless it is decided already.
func (set *joinSet) fail(err error) {
	set.pool.lock()
	defer set.pool.scheduleAndUnlock()
	if !set.decided {
		set.decideLocked(err)
	}
}

// decision returns the task that decided the set, if one did, and the error.
func (set *joinSet) decision() (*promise, error) {
	set.pool.lock()
	defer set.pool.unlock()
	return set.decisive, set.err
}

// isCalledByOwnTask reports whether waiting here would keep one of the pool's own
// tasks waiting. The context shows that, even through other pools. Without the
// task's context, the goroutine does.
func (ws *workerSet) isCalledByOwnTask(ctx context.Context) bool {
	p := ws.pool
	if enclosingTask(ctx).occupies(p) {
		return true
	}
	goroutine := taskGoroutine()
	if goroutine == 0 {
		return false
	}
	p.lock()
	defer p.unlock()
	return ws.includes(goroutine)
}
