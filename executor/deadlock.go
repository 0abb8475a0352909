package executor

import (
	"fmt"
	"sync"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// A task that waits, for room or for other tasks, keeps its worker and its key
// meanwhile. If only such tasks could end one another's waits, they would wait for
// ever. So each such wait is registered here, and a search picks one of
// them to act.

// blockedTask is a wait by a goroutine that runs a task. One with a deadline that its
// caller chose will end by itself, so only Get registers those.
type blockedTask struct {
	pool      *Pool
	goroutine uint64
	// supposed is set for a wait for a key by the task that holds it, if the wait has a deadline
	// or is on another goroutine. Its own search supposes that the task is blocked by it.
	// That is not certain enough for the searches of others, so they do not see it.
	supposed    *taskContext
	hasDeadline bool
	// One of these says what it waits for in that pool.
	waiter  *waiter
	joinSet *joinSet

	over, interrupt <-chan struct{} // either ends it
	cannotFail      bool            // the set has failed already, and must wait on all the same
	givesUp         bool            // it has such a deadline, so nothing need fail to end its deadlock
	lookAgain       chan struct{}
	released        deadlock               // set under blockedTasks.mu by the task that found it
	inPool          list.Link[blockedTask] // guarded by the pool's locks
}

// blockedTasks is shared by all pools, because the tasks of one can wait for another.
var blockedTasks = struct {
	mu          sync.Mutex // taken before any pool's locks
	byGoroutine map[uint64]*blockedTask
}{byGoroutine: map[uint64]*blockedTask{}}

// register notes the goroutine's wait or, with nil, that it has none.
func register(goroutine uint64, b *blockedTask) {
	if b == nil {
		delete(blockedTasks.byGoroutine, goroutine)
	} else {
		blockedTasks.byGoroutine[goroutine] = b
	}
}

// deadlock is what a blocked task must act on. The zero value is none.
type deadlock struct {
	why    string
	remedy remedy
}

func (d deadlock) found() bool { return d.why != "" }

// wait returns no deadlock when b is over or interrupted. It returns one if b is in it,
// and is the one to act.
func (b *blockedTask) wait() deadlock {
	b.lookAgain = make(chan struct{}, 1)
	b.pool.watchBlocked(b)
	defer func() {
		b.pool.forgetBlocked(b)
		blockedTasks.mu.Lock()
		defer blockedTasks.mu.Unlock()
		if blockedTasks.byGoroutine[b.goroutine] == b {
			register(b.goroutine, nil)
		}
	}()
	for {
		if stuck := b.mustAct(); stuck.found() {
			return stuck
		}
		select {
		case <-b.over:
			return deadlock{}
		case <-b.interrupt:
			return deadlock{}
		case <-b.lookAgain:
		}
	}
}

// mustAct counts the goroutine as blocked, unless it returns a deadlock. So the
// others in that see that it will move, and only one of them fails.
func (b *blockedTask) mustAct() deadlock {
	blockedTasks.mu.Lock()
	defer blockedTasks.mu.Unlock()
	if b.supposed != nil {
		defer register(b.goroutine, blockedTasks.byGoroutine[b.goroutine])
	}
	if b.released.found() {
		return b.released
	}
	register(b.goroutine, b)

	search, why := b.findDeadlock()
	switch {
	case why == "":
		return deadlock{}
	case search.best != b && b.supposed == nil:
		chans.Notify(search.best.lookAgain)
		return deadlock{}
	}
	// All that can run a task do so, or the pool would go on one task at a time.
	for _, other := range search.helpers {
		other.released = deadlock{why, runATask}
		register(other.goroutine, nil)
		chans.Notify(other.lookAgain)
	}
	register(b.goroutine, nil)
	return deadlock{why, search.bestRemedy}
}

// findDeadlock returns "" unless b is in a deadlock that a task can end. It first follows
// only one worker of each pool. If the pools merely wait for a slow task, that nearly
// always leads to it, in a time that does not grow with their size.
func (b *blockedTask) findDeadlock() (search deadlockSearch, why string) {
	for _, sampling := range []bool{true, false} {
		search = deadlockSearch{sampling: sampling}
		if why = search.follow(b); why == "" {
			return search, ""
		}
		for i := 0; i < len(search.found); i++ { //nolint:intrange // following one finds more
			if search.follow(search.found[i]) == "" {
				return search, ""
			}
		}
	}
	if !search.reached[b.goroutine] || search.best == nil || search.someGiveUp && search.bestRemedy != runATask {
		return search, ""
	}
	return search, why
}

// taskGoroutine returns the calling goroutine's number if it runs a task of any pool, and else 0.
func taskGoroutine() uint64 {
	if callstack.Tasks() == 0 {
		return 0
	}
	return inspect.Goroutine()
}

// remedy is what a blocked task can do about a deadlock. Higher is better.
type remedy int

const (
	noRemedy    remedy = iota
	failTheWait        // which frees nothing but the task itself
	failTheQueuedTasks
	refuseTheSubmission
	runATask
)

func (b *blockedTask) remedyLocked() remedy {
	switch w := b.waiter; {
	case w != nil && w.mayRunItself && !w.fromOwnTask:
		return runATask
	case w != nil:
		return refuseTheSubmission
	case b.joinSet.nextToHelpLocked() != nil:
		return runATask
	case b.joinSet.queued > 0:
		return failTheQueuedTasks
	case b.cannotFail:
		return noRemedy
	default:
		return failTheWait
	}
}

// deadlockSearch follows a blocked task to the blocked tasks that keep it waiting, and
// those to theirs. It is used under blockedTasks.mu.
type deadlockSearch struct {
	sampling   bool // it takes one worker for all those of its pool
	someGiveUp bool
	found      []*blockedTask
	helpers    []*blockedTask  // those of them that could run a task that they wait for
	reached    map[uint64]bool // their goroutines
	stuckPools map[*Pool]bool  // those whose workers are all among them
	best       *blockedTask    // the first one with the best remedy
	bestRemedy remedy
}

// follow says which blocked tasks b waits for, and adds them to the search. It
// returns "" if anything else could end the wait.
func (d *deadlockSearch) follow(b *blockedTask) (why string) {
	p := b.pool
	p.lock()
	defer p.unlock()
	if chans.IsClosed(b.over) || chans.IsClosed(b.interrupt) || p.sched.isBehindLocked() {
		return ""
	}
	if b.waiter != nil {
		why = d.followWaiterLocked(b)
	} else {
		why = d.followJoinSetLocked(b.joinSet)
	}
	if why == "" || !d.sampling && (p.watches.someHaveEnded() || b.waiter != nil && p.watches.someHaveDeadlines()) {
		return ""
	}
	d.someGiveUp = d.someGiveUp || b.givesUp
	remedy := b.remedyLocked()
	if remedy > d.bestRemedy {
		d.best, d.bestRemedy = b, remedy
	}
	if remedy == runATask && b.joinSet != nil {
		d.helpers = append(d.helpers, b)
	}
	return why
}

func (d *deadlockSearch) followWaiterLocked(b *blockedTask) (why string) {
	p, w, x := b.pool, b.waiter, b.waiter.job.Extras
	var holder *runner
	if x.hasKey() {
		holder = p.workers.runnerWithKeyLocked(x.key)
	}
	if b.supposed != nil && !b.supposed.holds(p.queue.Holder(x.key)) {
		return "" // the task has ended, and its goroutine runs another
	}
	if isBlocked(holder) {
		if b.supposed != nil && !b.hasDeadline { // two such waits would not see each other, and never end
			d.reach(holder)
			return fmt.Sprintf("the submitter holds key %q itself", x.key)
		}
		if p.admission.keyIsFullLocked(x) {
			d.reach(holder)
			return fmt.Sprintf("key %q has used up its queueCapacityPerKey, and the task that holds it is waiting too", x.key)
		}
		if holders, behind := p.workers.blockedKeyHoldersLocked(); behind >= p.settings.QueueCapacity {
			d.reach(holders...)
			return fmt.Sprintf("the task that holds key %q is waiting too, and no queued task can start before it ends", x.key)
		}
	} else if p.isDelayedLocked(x) && (w.callerRuns || p.admission.isOpenLocked(ontoWorker)) {
		return "" // it can start once it is due
	}
	switch {
	case !d.reachWorkersLocked(p):
		return ""
	case b.supposed != nil:
		return fmt.Sprintf("the submitter holds key %q itself, and every worker is waiting", x.key)
	default:
		return "every worker is waiting too; submit to another pool, or with a context that has a deadline"
	}
}

func (d *deadlockSearch) followJoinSetLocked(set *joinSet) (why string) {
	p := set.pool
	var running []*runner
	for r := range set.running.All {
		if !isBlocked(r) {
			return ""
		}
		running = append(running, r)
	}
	d.reach(running...)
	if set.queued == 0 {
		return "the tasks are waiting too"
	}

	if set.nextToHelpLocked() != nil {
		if !d.reachWorkersLocked(p) {
			return ""
		}
		return "the tasks are queued, and every worker is waiting too"
	}
	stuck := 0
	for holder, behind := range p.queue.Holders(set.owns) {
		if r := holder.Job.Extras.runner; isBlocked(r) {
			d.reach(r)
			stuck += behind
		}
	}
	if stuck < set.queued {
		return ""
	}
	return "a task needs a key whose holder is waiting too"
}

// reachWorkersLocked adds the tasks that have a worker or a key, if all of them are
// blocked and no other task is going to start. It reports whether that is so.
func (d *deadlockSearch) reachWorkersLocked(p *Pool) bool {
	switch {
	case d.stuckPools[p]:
		return true
	case len(blockedTasks.byGoroutine) < p.workers.busy():
		return false
	case p.whereToStartLocked(fromItsCaller) == nowhere, p.whereToStartLocked(fromQueue) != nowhere && p.queue.Delayed() > 0:
		return false // time or a Resume will start something
	}
	if r := p.deadlocks.wayOut; r != nil && r.job.Task != nil && !isBlocked(r) {
		return false
	}
	var runners []*runner
	for r := range p.workers.running {
		if r.worker == "" && !r.stray && !r.job.Extras.hasKey() {
			continue
		}
		if !isBlocked(r) {
			if r.worker != "" {
				p.deadlocks.wayOut = r
			}
			return false
		}
		if runners = append(runners, r); d.sampling {
			break
		}
	}
	if d.stuckPools == nil {
		d.stuckPools = map[*Pool]bool{}
	}
	d.reach(runners...)
	d.stuckPools[p] = len(runners) > 0
	return d.stuckPools[p]
}

func (d *deadlockSearch) reach(runners ...*runner) {
	for _, r := range runners {
		if goroutine := r.goroutine.Load(); !d.reached[goroutine] {
			if d.reached == nil {
				d.reached = map[uint64]bool{}
			}
			d.reached[goroutine] = true
			d.found = append(d.found, blockedTasks.byGoroutine[goroutine])
		}
	}
}

func isBlocked(r *runner) bool {
	return r != nil && blockedTasks.byGoroutine[r.goroutine.Load()] != nil
}

// runnerWithKeyLocked returns nil unless a task with the key is running.
func (ws *workerSet) runnerWithKeyLocked(key string) *runner {
	if holder := ws.pool.queue.Holder(key); holder != nil {
		return holder.Job.Extras.runner
	}
	return nil
}

// blockedKeyHoldersLocked returns the blocked tasks that hold keys, and how many
// queued tasks are behind them.
func (ws *workerSet) blockedKeyHoldersLocked() (holders []*runner, behind int) {
	for r := range ws.running {
		if r.job.Extras.hasKey() && isBlocked(r) {
			holders = append(holders, r)
			behind += ws.pool.queue.QueuedWithKey(r.job.Extras.key)
		}
	}
	return holders, behind
}
