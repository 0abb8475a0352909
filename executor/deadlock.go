package executor

import "fmt"

// remedy is what a stalled task can do about a deadlock. Higher is better.
type remedy int

const (
	noRemedy    remedy = iota
	failTheWait        // which frees nothing but the task itself
	failTheQueuedTasks
	refuseTheSubmission
	runATask
)

func (s *stall) remedyLocked() remedy {
	switch w := s.waiter; {
	case w != nil && w.mayRunItself && !w.fromOwnTask:
		return runATask
	case w != nil:
		return refuseTheSubmission
	case s.joiner.nextToHelpLocked() != nil:
		return runATask
	case s.joiner.queued > 0:
		return failTheQueuedTasks
	case s.cannotFail:
		return noRemedy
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
	if isClosed(s.over) || isClosed(s.interrupt) || alarmIsLate || p.sched.expiryLocked() != never {
		return ""
	}
	if s.waiter != nil {
		why = d.followWaiterLocked(s.waiter)
	} else {
		why = d.followJoinerLocked(s.joiner)
	}
	if why == "" || p.ties.someHaveEnded() || s.waiter != nil && p.ties.someHaveDeadlines() {
		return ""
	}
	if remedy := s.remedyLocked(); remedy > d.bestRemedy {
		d.best, d.bestRemedy = s, remedy
	}
	return why
}

func (d *deadlockSearch) followWaiterLocked(w *waiter) (why string) {
	p, t := w.pool, w.job.Ticket
	var holder *runner
	if t.hasKey() {
		holder = p.crew.runnerWithKeyLocked(t.key)
	}
	if isStalled(holder) {
		if p.admission.keyIsFullLocked(t) {
			d.reach(holder)
			return fmt.Sprintf("key %q has used up its queueCapacityPerKey, and the task that holds it is waiting too", t.key)
		}
		if holders, behind := p.crew.stalledKeyHoldersLocked(); behind >= p.settings.QueueCapacity {
			d.reach(holders...)
			return fmt.Sprintf("the task that holds key %q is waiting too, and no queued task can start before it ends", t.key)
		}
	} else if p.isDelayedLocked(t) && (w.callerRuns || p.admission.isOpenLocked(ontoWorker)) {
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

	if j.nextToHelpLocked() != nil {
		if !d.reachWorkersLocked(p) {
			return ""
		}
		return "the tasks are queued, and every worker is waiting too"
	}
	stuck := 0
	for holder, behind := range p.queue.Holders(j.owns) {
		if r := holder.Job.Ticket.runner; isStalled(r) {
			d.reach(r)
			stuck += behind
		}
	}
	if stuck < j.queued {
		return ""
	}
	return "a task needs a key whose holder is waiting too"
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
func (c *crew) runnerWithKeyLocked(key string) *runner {
	if holder := c.pool.queue.Holder(key); holder != nil {
		return holder.Job.Ticket.runner
	}
	return nil
}

// stalledKeyHoldersLocked returns the stalled tasks that hold keys, and how many
// queued tasks are behind them.
func (c *crew) stalledKeyHoldersLocked() (holders []*runner, behind int) {
	for r := range c.running {
		if r.job.Ticket.hasKey() && isStalled(r) {
			holders = append(holders, r)
			behind += c.pool.queue.QueuedWithKey(r.job.Ticket.key)
		}
	}
	return holders, behind
}
