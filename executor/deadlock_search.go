package executor

import (
	"fmt"
	"slices"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/chans"
)

// findDeadlock returns "" unless b is in a deadlock that a task can end. It first follows
// only one worker of each pool: the one through which the last search found a way out. That
// nearly always leads to one again, in a time that does not grow with the pools' size.
//
// moving has the tasks that are known to have a way out, and gains more. It may be nil.
func (b *blockedTask) findDeadlock(moving map[*blockedTask]bool) (search deadlockSearch, why string) {
	for _, sampling := range []bool{true, false} {
		search = deadlockSearch{sampling: sampling, following: -1}
		if why = search.follow(b); why == "" {
			return search, ""
		}
		for search.following = 0; search.following < len(search.found); search.following++ {
			if next := search.found[search.following].task; moving[next] || search.follow(next) == "" {
				search.noteWayOut(moving)
				return search, ""
			}
		}
	}
	if !search.reached[b.goroutine] || search.best == nil || search.someGiveUp && search.bestRemedy != runATask {
		return search, ""
	}
	return search, why
}

// deadlockSearch follows a blocked task to the blocked tasks that keep it waiting, and
// those to theirs. It is used under blockedTasks.mu.
type deadlockSearch struct {
	sampling   bool // it takes one worker for all those of its pool
	someGiveUp bool
	following  int // the index in found of the task that is being followed, or -1
	found      []finding
	helpers    []*blockedTask  // those of them that could run a task that they wait for
	reached    map[uint64]bool // their goroutines
	stuckPools map[*Pool]bool  // those whose workers are all among them
	best       *blockedTask    // the first one with the best remedy
	bestRemedy remedy
}

// finding is a blocked task that a search has reached.
type finding struct {
	task   *blockedTask
	runner *runner
	from   int // the index of the finding that waits for it, or -1
}

func (d *deadlockSearch) noteWayOut(moving map[*blockedTask]bool) {
	for i := d.following; i >= 0; i = d.found[i].from {
		if r := d.found[i].runner; r.worker != "" {
			r.pool.deadlocks.wayOut = r
		}
		if moving != nil {
			moving[d.found[i].task] = true
		}
	}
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
	if b.supposed != nil {
		holder := p.holderAmongLocked(b.supposed, x)
		if holder == nil {
			return "" // the task has ended, and its goroutine runs another
		}
		if !b.hasDeadline { // two such waits would not see each other, and never end
			d.reach(holder)
			return fmt.Sprintf("the submitter holds key %q itself", x.key)
		}
	}
	var holders []*runner
	if x.hasKey() {
		holders = p.blockedHoldersLocked(x.line())
	}
	if len(holders) > 0 {
		if p.admission.keyIsFullLocked(x) {
			d.reach(holders...)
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
	for key, behind := range p.queue.AwaitedKeys(set.owns) {
		if holders := p.blockedHoldersLocked(key); len(holders) > 0 {
			d.reach(holders...)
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
	candidates := p.workers.running
	if r := p.deadlocks.wayOut; d.sampling && r != nil && r.job.Task != nil {
		candidates = slices.Values([]*runner{r})
	}
	var runners []*runner
	for r := range candidates {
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
			d.found = append(d.found, finding{blockedTasks.byGoroutine[goroutine], r, d.following})
		}
	}
}

func isBlocked(r *runner) bool {
	return r != nil && blockedTasks.byGoroutine[r.goroutine.Load()] != nil
}

// holderAmongLocked returns the runner of the task with that context, or of one that it runs
// inside, if that has a turn of x's key and no turn is free.
func (p *Pool) holderAmongLocked(task *taskContext, x *extras) *runner {
	if x.hasKey() && p.queue.IsBusy(x.line()) {
		for holder := range p.queue.Holders(x.line()) {
			if task.holds(holder) {
				return holder.Job.Extras.runner
			}
		}
	}
	return nil
}

// blockedHoldersLocked returns nil unless blocked tasks have all of the key's turns.
func (p *Pool) blockedHoldersLocked(key queue.Key) (holders []*runner) {
	if !p.queue.IsBusy(key) {
		return nil
	}
	for holder := range p.queue.Holders(key) {
		if !isBlocked(holder.Job.Extras.runner) {
			return nil
		}
		holders = append(holders, holder.Job.Extras.runner)
	}
	return holders
}

// blockedKeyHoldersLocked returns the holders of all such keys, and how many queued tasks
// are behind them.
func (ws *workerSet) blockedKeyHoldersLocked() (all []*runner, behind int) {
	for r := range ws.running {
		if x := r.job.Extras; x.hasKey() && isBlocked(r) {
			if holders := ws.pool.blockedHoldersLocked(x.line()); len(holders) > 0 && holders[0] == r {
				all, behind = append(all, holders...), behind+ws.pool.queue.QueuedWithKey(x.line())
			}
		}
	}
	return all, behind
}
