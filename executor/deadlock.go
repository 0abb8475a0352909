package executor

import (
	"fmt"
	"sync"
	"time"
)

// A task that waits, for room or for other tasks, keeps its worker and its key
// meanwhile. If only such tasks could end one another's waits, they would wait for
// ever. This file finds that out, and picks one of them to act.

// deadlockRecheck is how often a stalled task looks again. Nearly every deadlock is
// found at once, by the last task to join it. A few arise later, as when Max is lowered.
const deadlockRecheck = time.Second

// stall is a wait without a deadline, by a goroutine that runs a task.
type stall struct {
	pool *Pool
	// One of these says what it waits for in that pool.
	waiter *waiter
	joiner *joiner

	over      <-chan struct{}
	lookAgain chan struct{}
}

// stalled is shared by all pools, because the tasks of one can wait for another.
var stalled = struct {
	mu          sync.Mutex // taken before any pool's locks
	byGoroutine map[uint64]*stall
}{byGoroutine: map[uint64]*stall{}}

// wait returns "" when s is over or interrupt closes. If s is in a deadlock and is
// the one to act, wait returns the reason instead.
func (s *stall) wait(goroutine uint64, interrupt <-chan struct{}) (deadlock string) {
	s.lookAgain = make(chan struct{}, 1)
	defer func() {
		stalled.mu.Lock()
		defer stalled.mu.Unlock()
		delete(stalled.byGoroutine, goroutine)
	}()
	for {
		if why := s.mustAct(goroutine); why != "" {
			return why
		}
		select {
		case <-s.over:
			return ""
		case <-interrupt:
			return ""
		case <-s.lookAgain:
		case <-time.After(deadlockRecheck):
		}
	}
}

// mustAct counts the goroutine as stalled, unless it returns a reason to act. So the
// others in the deadlock see that it will move, and only one of them acts.
func (s *stall) mustAct(goroutine uint64) (why string) {
	stalled.mu.Lock()
	defer stalled.mu.Unlock()
	stalled.byGoroutine[goroutine] = s

	var search deadlockSearch
	why = search.follow(s)
	for i := 0; why != "" && i < len(search.found); i++ {
		if search.follow(search.found[i]) == "" {
			return ""
		}
	}
	switch {
	case why == "" || !search.reached[goroutine]: // the deadlock, if any, is among others
		return ""
	case search.best != s:
		select {
		case search.best.lookAgain <- struct{}{}:
		default:
		}
		return ""
	}
	delete(stalled.byGoroutine, goroutine)
	return why
}

// remedy is what a stalled task can do about a deadlock. Higher is better.
type remedy int

const (
	failTheWait remedy = iota + 1 // which frees nothing but the task itself
	failTheQueuedTasks
	refuseTheSubmission
	runATask
)

func (s *stall) remedyLocked() remedy {
	switch w, p := s.waiter, s.pool; {
	case w != nil && w.mayRunItself && !w.fromOwnTask:
		return runATask
	case w != nil:
		return refuseTheSubmission
	case p.queue.HasReady() && p.whereToStartLocked(fromItsCaller) != nowhere:
		return runATask
	case s.joiner.queued > 0:
		return failTheQueuedTasks
	default:
		return failTheWait
	}
}

// deadlockSearch follows a stall to the stalls that keep it waiting, and those to
// theirs. It is used under stalled.mu.
type deadlockSearch struct {
	found      []*stall
	reached    map[uint64]bool // their goroutines
	stuckPools map[*Pool]bool  // those whose workers are all among them
	best       *stall          // the first one with the best remedy
	bestRemedy remedy
}

// follow says which stalled tasks s waits for, and adds them to the search. It
// returns "" if anything else could end the wait.
func (d *deadlockSearch) follow(s *stall) (why string) {
	p := s.pool
	p.lock()
	defer p.unlock()
	alarmIsLate := p.sched.alarm.set && p.sched.alarm.at <= p.nowLocked()
	if isClosed(s.over) || alarmIsLate || p.sched.expiryLocked() != never {
		return ""
	}
	if s.waiter != nil {
		why = d.followWaiterLocked(s.waiter)
	} else {
		why = d.followJoinerLocked(s.joiner)
	}
	if why == "" || s.waiter != nil && p.ties.someHaveDeadlines() {
		return ""
	}
	if remedy := s.remedyLocked(); remedy > d.bestRemedy {
		d.best, d.bestRemedy = s, remedy
	}
	return why
}

func (d *deadlockSearch) followWaiterLocked(w *waiter) (why string) {
	p, t := w.pool, w.job.Ticket
	if t.hasKey() && isStalled(p.runnerWithKeyLocked(t.key)) {
		if p.keyIsFullLocked(t) {
			d.reach(p.runnerWithKeyLocked(t.key))
			return fmt.Sprintf("key %q has used up its queueCapacityPerKey, and the task that holds it is waiting too", t.key)
		}
		if holders, behind := p.stalledKeyHoldersLocked(); behind >= p.settings.QueueCapacity {
			d.reach(holders...)
			return fmt.Sprintf("the task that holds key %q is waiting too, and no queued task can start before it ends", t.key)
		}
	} else if p.isDelayedLocked(t) && (w.callerRuns || p.isOpenLocked(ontoWorker)) {
		return "" // it can start once it is due
	}
	if !d.reachWorkersLocked(p) {
		return ""
	}
	return "every worker is waiting too; submit to another pool, or with a context that has a deadline"
}

func (d *deadlockSearch) followJoinerLocked(j *joiner) (why string) {
	p := j.pool
	var running []*runner
	for r := range p.crew.running {
		if r.job.Ticket.joiner() != j {
			continue
		}
		if !isStalled(r) {
			return ""
		}
		running = append(running, r)
	}
	d.reach(running...)
	if j.queued == 0 {
		return "the tasks are waiting too"
	}

	holders, _ := p.stalledKeyHoldersLocked()
	behind := 0
	for _, r := range holders {
		for e := range p.queue.Behind(r.job.Ticket.entry) {
			if e.Job.Ticket.joiner() == j {
				behind++
				d.reach(r)
			}
		}
	}
	switch {
	case behind == j.queued:
		return "a task needs a key whose holder is waiting too"
	case (p.queue.Delayed() == 0 || !j.helping) && d.reachWorkersLocked(p):
		return "the tasks are queued, and every worker is waiting too"
	default:
		return ""
	}
}

// reachWorkersLocked adds the tasks that have a worker or a key, if all of them are
// stalled and no other task is going to start. It reports whether that is so.
func (d *deadlockSearch) reachWorkersLocked(p *Pool) bool {
	switch {
	case d.stuckPools[p]:
		return true
	case len(stalled.byGoroutine) < p.crew.busyWorkers():
		return false
	case p.whereToStartLocked(fromItsCaller) == nowhere, p.whereToStartLocked(fromQueue) != nowhere && p.queue.Delayed() > 0:
		return false // time or a Resume will start something
	}
	var runners []*runner
	for r := range p.crew.running {
		if r.worker == "" && !r.job.Ticket.hasKey() {
			continue
		}
		if !isStalled(r) {
			return false
		}
		runners = append(runners, r)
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
			d.found = append(d.found, stalled.byGoroutine[goroutine])
		}
	}
}

func isStalled(r *runner) bool { return r != nil && stalled.byGoroutine[r.goroutine.Load()] != nil }

// runnerWithKeyLocked returns nil unless a task with the key is running.
func (p *Pool) runnerWithKeyLocked(key string) *runner {
	if holder := p.queue.Holder(key); holder != nil {
		return holder.Job.Ticket.runner
	}
	return nil
}

// stalledKeyHoldersLocked returns the stalled tasks that hold keys, and how many
// queued tasks are behind them.
func (p *Pool) stalledKeyHoldersLocked() (holders []*runner, behind int) {
	for r := range p.crew.running {
		if r.job.Ticket.hasKey() && isStalled(r) {
			holders = append(holders, r)
			behind += p.queue.QueuedWithKey(r.job.Ticket.key)
		}
	}
	return holders, behind
}
