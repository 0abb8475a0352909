package executor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/ctxchain"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// Execute submits a task whose result nobody waits for. An error means that the
// task will never run: it matches [ErrRejected] or [ErrShutdown], is ctx's if
// ctx ended a wait for room, or names a bad argument.
//
// The task gets ctx's values but not its cancellation or deadline, so it
// outlives the request that submitted it. Its error goes to the error handler.
func (p *Pool) Execute(ctx context.Context, task Task, options ...TaskOption) error {
	if p == nil || ctx == nil || task == nil {
		return p.nilArgument(ctx)
	}
	j := job{Task: task}
	if err := p.prepare(ctx, &j, options); err != nil {
		return err
	}
	if j.Extras.plain() && p.putFast(&j) || j.Extras.hasKey() && p.putWithKey(&j) {
		return nil
	}
	return p.admission.admit(ctx, &request{job: j})
}

// Submit submits a task and returns its future. Its errors are those of
// [Pool.Execute].
//
// Someone waits for the result, so the task stays tied to ctx: when ctx ends,
// that acts as [Future.Cancel]. Pass [context.WithoutCancel] to opt out. If ctx is
// a task's, that task's return cancels nothing.
func Submit[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error), options ...TaskOption) (*Future[T], error) {
	if p == nil || ctx == nil || fn == nil {
		return nil, p.nilArgument(ctx)
	}
	return submit(ctx, p, nil, fn, options)
}

// submit is Submit for a task that belongs to the set, unless that is nil.
func submit[T any](ctx context.Context, p *Pool, owner *joinSet, fn func(context.Context) (T, error), options []TaskOption) (*Future[T], error) {
	f := new(Future[T])
	if owner != nil { // its submitter waits for it, or its group has seen to that
		f.promise.init(ctxchain.Detach(ctx), p, owner)
	} else { // a TaskTimeout is no deadline for it, since it lapses with the task's return
		f.promise.init(p.tieFor(ctx, chosenDeadline), p, nil)
	}
	r := request{job: job{Extras: &f.promise.extras, Task: func(ctx context.Context) (err error) {
		f.value, err = fn(ctx)
		return err
	}}}
	err := p.prepare(ctx, &r.job, options)
	if err == nil {
		err = p.admission.admit(ctx, &r)
	}
	if err != nil {
		f.promise.ctx.release()
		return nil, err
	}
	return f, nil
}

// prepare does the submitter's share of the work, before any lock is taken.
func (p *Pool) prepare(ctx context.Context, j *job, options []TaskOption) (err error) {
	if len(p.hooks.filters) == 0 {
		j.Values = p.valuesOf(ctx)
	} else if j.Values, err = p.hooks.filteredValuesOf(ctx); err != nil {
		return err
	}
	if len(options) > 0 {
		if err := p.applyOptions(j, options); err != nil {
			return err
		}
	}
	if len(p.hooks.decorators) > 0 {
		extrasOf(j).undecorated = j.Task
		j.Task, err = p.hooks.decorate(ctx, p.infoOf(j), j.Task)
	}
	return err
}

func (p *Pool) applyOptions(j *job, options []TaskOption) error {
	for i := range options {
		switch option := &options[i]; option.sets {
		case nameField:
			j.Name = option.text
		case keyField:
			if p.order != FIFO && p.order != Fair {
				return fmt.Errorf("pool %q: a task with a key needs order fifo or fair, not %v", p.name, p.order)
			}
			extrasWithEntryOf(j).key, j.Extras.keyed = option.text, true
		case priorityField:
			if !p.put.fifo { // which ignores it, and is quicker without an entry
				extrasWithEntryOf(j).entry.Priority = int(option.number)
			}
		case afterField:
			extrasOf(j).due = p.dueAfter(time.Duration(option.number))
		case atField:
			extrasOf(j).due = p.dueAfter(time.Until(option.time))
		case retryField:
			if err := option.retry.validate(); err != nil {
				return fmt.Errorf("pool %q: Retrying: %w", p.name, err)
			}
			extrasOf(j).retriesMade().own = new(option.retry)
		}
	}
	return nil
}

func (p *Pool) dueAfter(delay time.Duration) instant {
	if delay <= 0 {
		return 0
	}
	return p.now().Add(delay)
}

// putSide is the submitters' side of a pool, like the put lock of a two-lock queue.
type putSide struct {
	fifo bool // never changes

	mu       sync.Mutex
	room     int // how many jobs admission would certainly queue
	accepted uint64
	timed    bool // whether a job notes when it was accepted
	tail     queue.Tail[extras]
}

// putFast is the submitters' fast path. It reports whether it accepted j.
func (p *Pool) putFast(j *job) bool {
	put := &p.put
	put.mu.Lock()
	if put.room <= 0 {
		put.mu.Unlock()
		return false
	}
	put.room--
	put.accepted++
	if put.timed {
		j.Since = p.now()
	}
	put.tail.Push(j)
	put.mu.Unlock()
	return true
}

// putWithKey is putFast for a job with a key. It needs both locks, but not the scheduler.
func (p *Pool) putWithKey(j *job) bool {
	p.lock()
	defer p.unlock()
	if p.put.room <= 0 || j.Extras.needsScheduler() || p.admission.keyIsFullLocked(j.Extras) {
		return false
	}
	p.put.room--
	p.admission.acceptLocked(j)
	p.enqueueLocked(j)
	return true
}

// admission decides which submissions a pool accepts, and keeps those that wait for room.
type admission struct {
	pool    *Pool
	waiters waitingLine
}

// request is a job that asks to be admitted.
type request struct {
	job         job
	callerRuns  bool // its submitter will run it if there is no other way
	fromOwnTask bool // its submitter is one of the pool's own tasks
	unlessHeld  bool // it stays out of a pool that is held

	runner *runner // set if it was admitted for its submitter to run
}

// way is one of the ways in which a request can get into a pool.
type way int

const (
	intoQueue way = iota
	intoUnheldQueue
	ontoWorker
	ontoCaller
	ontoOwnTask // like ontoCaller, but also when the pool is full of retries
	ways
)

func (r *request) queueWay() way {
	if r.unlessHeld {
		return intoUnheldQueue
	}
	return intoQueue
}

func (r *request) callerWay() way {
	if r.fromOwnTask {
		return ontoOwnTask
	}
	return ontoCaller
}

// admit finds room for r, or applies the policy.
func (a *admission) admit(ctx context.Context, r *request) error {
	p := a.pool
	if hooks := p.stopHooks.Load(); hooks != nil {
		hooks.noteSubmission(ctx, &r.job)
	}
	// The rejection handler runs unlocked, so admission starts over when it returns.
	var chosen *Policy
	for {
		p.lock()
		if p.sched.dependsOnTimeLocked() {
			p.sched.advanceLocked() // or r might overtake a task whose alarm is late
		}
		tooLate := p.drain.limited && p.drain.comesTooLateLocked(r.job.Extras)
		switch {
		case p.state != Running:
			return a.refuseAndUnlock(ctx, r, ErrShutdown, "")
		case tooLate && callstack.DropHandlers() > 0: // giving it up would call the handler again
			return a.refuseAndUnlock(ctx, r, ErrShutdown, tooLateForDrain)
		case a.placeLocked(r):
			p.scheduleAndUnlock()
			return nil
		case tooLate: // it is not worth a wait or an eviction
			return a.refuseAndUnlock(ctx, r, ErrShutdown, tooLateForDrain)
		case p.settings.QueueCapacity == 0 && p.isDelayedLocked(r.job.Extras):
			return a.refuseAndUnlock(ctx, r, ErrRejected, "a delayed task waits in the queue, and queueCapacity is 0")
		case chosen != nil:
			return a.overflowAndUnlock(ctx, r, *chosen)
		case r.job.Extras.batched():
			return a.overflowAndUnlock(ctx, r, Block)
		case p.hooks.onRejection == nil:
			return a.overflowAndUnlock(ctx, r, p.settings.Policy)
		}
		full := p.refusalLocked(ErrRejected, a.whyFullLocked(r))
		p.scheduleAndUnlock()
		chosen = new(p.hooks.askPolicy(ctx, p.infoOf(&r.job), full))
	}
}

// placeLocked accepts r's job if there is a way in for it.
func (a *admission) placeLocked(r *request) bool {
	p := a.pool
	j, x := &r.job, r.job.Extras
	if x != nil && x.unique && p.source.mergeLocked(j) {
		return true
	}
	hasRoom := a.isOpenLocked(r.queueWay()) && !a.keyIsFullLocked(x)

	where := nowhere
	switch {
	case hasRoom:
		where = p.whereToStartLocked(fromSubmitter)
	case a.isOpenLocked(ontoWorker):
		where = p.whereToStartLocked(fromOverflow)
	case r.callerRuns && a.isOpenLocked(r.callerWay()):
		where = onCaller
	}
	if where != nowhere && (p.isDelayedLocked(x) || x.hasKey() && p.queue.IsBusy(x.line())) {
		where = nowhere
	}
	if where == nowhere && !hasRoom {
		return false
	}

	a.acceptLocked(j)
	if where == nowhere {
		p.enqueueLocked(j)
	} else if r.runner = p.startLocked(j, where); r.runner != nil {
		p.counters.ranOnSubmitter++
		r.runner.awaitedByOthers = x.joinSet() != nil
	}
	return true
}

// isOpenLocked reports whether a job that is due and has no key could take that way.
func (a *admission) isOpenLocked(w way) bool {
	p := a.pool
	switch w {
	case intoQueue:
		return a.roomLocked() > 0
	case intoUnheldQueue:
		return a.roomLocked() > 0 && p.holds == 0
	case ontoWorker:
		return a.roomBesideRetriesLocked() > 0 && p.whereToStartLocked(fromOverflow) != nowhere
	case ontoCaller:
		return a.roomBesideRetriesLocked() > 0 && p.whereToStartLocked(fromItsCaller) != nowhere
	default:
		return p.whereToStartLocked(fromItsCaller) != nowhere
	}
}

// roomLocked returns how many more jobs the queue takes.
func (a *admission) roomLocked() int {
	p := a.pool
	if p.reporter.isSwampedLocked() {
		return 0
	}
	return min(p.capacityLocked()-p.queue.Len(), a.roomBesideRetriesLocked())
}

// requeuedLocked counts the queued jobs that have run, stored ones aside.
func (p *Pool) requeuedLocked() int { return p.queue.Count(queue.Retry) + p.queue.Count(queue.Snoozed) }

// roomBesideRetriesLocked returns how many more jobs the whole pool takes. A retry
// is never refused and frees its worker, so without this limit a pool whose tasks
// all fail would take new ones for ever.
func (a *admission) roomBesideRetriesLocked() int {
	p := a.pool
	s := p.settings
	if p.requeuedLocked() == 0 || s.Max > Unbounded-s.QueueCapacity {
		return Unbounded
	}
	return s.Max + s.QueueCapacity - p.queue.Len() - p.workers.busy()
}

func (a *admission) keyIsFullLocked(x *extras) bool {
	p := a.pool
	share := p.settings.QueueCapacityPerKey
	return x.hasKey() && !x.unique && share > 0 && p.queue.QueuedWithKey(x.line()) >= share
}

func (p *Pool) isDelayedLocked(x *extras) bool {
	return x != nil && x.due != 0 && x.due > p.nowLocked()
}

// acceptLocked counts j and puts it in line for its key. The caller must then
// start, queue or abandon it.
func (a *admission) acceptLocked(j *job) {
	p := a.pool
	p.put.accepted++
	if p.put.timed {
		j.Since = p.nowLocked()
	}
	if x := j.Extras; x != nil {
		if x.keyed {
			x.entry.Job.Extras = x
			p.queue.ClaimKey(x.entry, x.line())
		}
		if x.promise != nil {
			x.promise.acceptedLocked()
		}
	}
	if p.drain.begun {
		p.drain.acceptedLocked()
	}
}

// enqueueLocked queues an accepted job, whatever the capacity.
func (p *Pool) enqueueLocked(j *job) {
	if p.put.fifo && j.Extras.plain() {
		p.put.tail.Push(j)
		p.queue.CatchUp()
		return
	}
	x := j.Extras
	if x == nil {
		p.queue.Push(&queue.Entry[extras]{Job: *j})
		return
	}
	delayed := p.isDelayedLocked(x)
	if delayed && p.isPastHorizonLocked(x) {
		p.drain.giveUpLocked(*j)
		return
	}
	e := x.entryMade()
	e.Job, e.Watched, e.Shield, e.NeverBuried = *j, x.promise != nil, x.shield(), x.scheduled()
	if x.stored() {
		e.Class = queue.Stored
	} else if x.hasRun() {
		e.Class = queue.Retry
		if x.retries.snoozed() {
			e.Class = queue.Snoozed
		}
	}
	if x.promise != nil {
		x.promise.enteredQueueLocked()
	}
	if delayed {
		e.Job.Since = x.due
		p.queue.Delay(e)
	} else {
		p.queue.Push(e)
	}
}

const (
	// deepestCallerRun is how many tasks may run inside one another on a goroutine.
	// Without a limit, a task that resubmits itself to a full pool overflows the stack.
	deepestCallerRun = 64
	// deepestDropHandler does the same for a drop handler that resubmits.
	deepestDropHandler = 4
)

// overflowAndUnlock applies the policy to a request that found the pool full.
func (a *admission) overflowAndUnlock(ctx context.Context, r *request, policy Policy) error {
	p := a.pool
	p.counters.overflowed, p.counters.overflowedAt = p.counters.overflowed+1, p.counters.nowIfTimedLocked()
	if a.roomLocked() > 0 && a.keyIsFullLocked(r.job.Extras) {
		p.counters.overflowedKey++
	} else if x := r.job.Extras; !x.hasKey() || 2*p.queue.QueuedWithKey(x.line()) < p.queue.Len() {
		p.counters.crowdedOut++
	}
	switch policy {
	case CallerRuns:
		r.callerRuns = true
		if a.queueIfTooDeepLocked(r) || a.placeLocked(r) {
			p.scheduleAndUnlock()
			r.runner.runOnCaller(ctx)
			return nil
		}
		return a.waitAndUnlock(ctx, r)
	case Block:
		return a.waitAndUnlock(ctx, r)
	case Discard, DiscardOldest:
		if p.reporter.unreported >= deepestDropHandler && callstack.DropHandlers() >= deepestDropHandler {
			return a.refuseAndUnlock(ctx, r, ErrRejected, "a drop handler keeps submitting to the full pool, which would drop a task each time")
		}
		dropped := a.discardLocked(&r.job, policy)
		p.scheduleAndUnlock()
		p.reporter.report(dropped)
		return nil
	default:
		return a.refuseAndUnlock(ctx, r, ErrRejected, a.whyFullLocked(r))
	}
}

// queueIfTooDeepLocked must be called on r's submitter. The cheap test comes first,
// since tasks cannot be nested deeply unless many of them run on callers.
func (a *admission) queueIfTooDeepLocked(r *request) bool {
	p := a.pool
	if p.workers.callers.Len() < deepestCallerRun-1 || callstack.Tasks() < deepestCallerRun {
		return false
	}
	a.acceptLocked(&r.job)
	p.enqueueLocked(&r.job)
	return true
}

// discardLocked accepts j into a full pool by dropping one task: j or another.
func (a *admission) discardLocked(j *job, policy Policy) abandoned {
	p := a.pool
	var victim job
	var found bool
	switch x := j.Extras; {
	case x != nil && x.promise != nil && x.promise.mustNotStartLocked():
		a.acceptLocked(j)
		return p.reporter.abandonCancelledLocked(*j) // a task that cannot run displaces none
	case policy == Discard:
	case a.keyIsFullLocked(x):
		victim, found = p.queue.EvictWithKey(x.line())
	case x != nil && x.entry != nil:
		victim, found = p.queue.Evict(x.entry.Priority)
	default:
		victim, found = p.queue.Evict(0)
	}
	a.acceptLocked(j)
	if !found {
		return p.reporter.abandonLocked(*j, inspect.Discarded)
	}
	evicted := p.reporter.abandonLocked(victim, inspect.Evicted)
	p.enqueueLocked(j)
	return evicted
}

// whyFullLocked says why the pool is full, if the numbers of workers and queued tasks do not show it.
func (a *admission) whyFullLocked(r *request) string {
	p := a.pool
	switch x := r.job.Extras; {
	case a.keyIsFullLocked(x):
		return fmt.Sprintf("key %q has used up its queueCapacityPerKey of %d", x.key, p.settings.QueueCapacityPerKey)
	case p.isBreakerOpenLocked():
		return byBreaker.String()
	case a.roomBesideRetriesLocked() <= 0 && p.queue.Count(queue.Retry) == 0:
		return "tasks that have snoozed fill the pool"
	case a.roomBesideRetriesLocked() <= 0:
		return "tasks that wait for a retry fill the pool"
	case p.reporter.isSwampedLocked():
		return fmt.Sprintf("%d dropped tasks are still waiting for the drop handlers", p.reporter.unreported)
	case p.holds != 0:
		return p.holds.String()
	case p.whereToStartLocked(fromItsCaller) == nowhere:
		return "the rateLimit holds tasks back"
	case p.wholeLimitLocked() < p.settings.Max:
		return fmt.Sprintf("the adaptive limit is %d", p.wholeLimitLocked())
	default:
		return ""
	}
}

func (a *admission) refuseAndUnlock(ctx context.Context, r *request, kind error, why string) error {
	p := a.pool
	err := p.refusalLocked(kind, why)
	p.counters.rejected++
	p.scheduleAndUnlock()
	p.hooks.reportRefusal(ctx, &r.job, err, err)
	return err
}
