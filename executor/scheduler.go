package executor

import "github.com/poolhouse/poolhouse/internal/inspect"

// scheduler draws the consequences of each change to a pool. Code that holds the
// locks just makes its change and calls scheduleAndUnlock. So whenever the locks
// are free:
//
//  1. No queued task could start on a worker. Tasks are handed to workers, which
//     never search, so there is no wake-up to miss.
//  2. No waiting submitter could be admitted.
//  3. The alarm is set no later than the next moment at which time alone changes
//     either of these, or ends a KeepAlive or a QueueTimeout.
type scheduler struct {
	pool  *Pool
	now   instant // see Pool.nowLocked
	alarm alarm
	// queueTimeoutSince stands in for the arrival of tasks that were queued before
	// there was a QueueTimeout.
	queueTimeoutSince instant
	swapAllowed       bool // see worker.swap

	// These are decided under the locks and done after them, because they are slow
	// or may call the user's code.
	toWake *worker // linked by nextToWake
	toCall []func()
}

func (p *Pool) lock() {
	p.mu.Lock()
	p.lockGate()
}

// lockGate takes the second lock, for a holder of the first.
func (p *Pool) lockGate() {
	p.gate.mu.Lock()
	p.queue.CatchUp()
}

// unlock is for a holder of the locks that has changed nothing.
func (p *Pool) unlock() {
	p.sched.now = 0
	p.gate.mu.Unlock()
	p.mu.Unlock()
}

// scheduleAndUnlock restores the rules listed at [scheduler], releases the locks,
// and then does what could not be done under them.
func (p *Pool) scheduleAndUnlock() {
	p.sched.scheduleLocked()
	p.sched.unlockAndAct()
}

func (s *scheduler) scheduleLocked() {
	p := s.pool
	s.advanceLocked()
	if j := p.joiners.Front(); j != nil && p.whereToStartLocked(fromItsCaller) != nowhere {
		j.wakeLocked() // it will come through here too, and wake the next
	}
	p.crew.retireIdleLocked()
	s.setAlarmLocked()
	p.drain.notice(p.busynessLocked())
	p.tidyIfDoneLocked()
	s.allowShortcutsLocked()
}

func (s *scheduler) unlockAndAct() {
	toWake, toCall := s.toWake, s.toCall
	s.toWake, s.toCall = nil, nil
	s.pool.unlock()
	wakeAll(toWake)
	for _, call := range toCall {
		call()
	}
}

func (s *scheduler) afterUnlock(call func()) { s.toCall = append(s.toCall, call) }

// advanceLocked moves every task and waiting submitter as far as it can go. The
// alarm can be late, so code that is about to start a task calls this first.
func (s *scheduler) advanceLocked() {
	p := s.pool
	if p.queue.Delayed() > 0 {
		p.queue.Advance(p.nowLocked())
	}
	for due := s.expiryLocked(); due != never && due <= p.nowLocked(); due = s.expiryLocked() {
		p.reporter.addLocked(p.reporter.abandonLocked(p.queue.Expire(), inspect.QueueTimeout))
	}
	s.dispatchLocked()
	if p.drain.limited {
		p.drain.giveUpRateLimitedLocked()
	}
	if p.admission.waiters.all.Len() > 0 {
		p.admission.serveWaitersLocked()
		if p.drain.limited { // again, since a waiter may have taken the last start in time
			p.drain.giveUpRateLimitedLocked()
		}
	}
}

// dependsOnTimeLocked reports whether advanceLocked may find work although nothing
// has changed but the time.
func (s *scheduler) dependsOnTimeLocked() bool {
	return s.pool.pace.limited() || s.pool.queue.Delayed() > 0
}

func (s *scheduler) dispatchLocked() {
	for p := s.pool; p.queue.HasReady(); {
		where := p.whereToStartLocked(fromQueue)
		if where == nowhere {
			return
		}
		j := p.queue.Pop()
		p.startLocked(&j, where)
	}
}

// expiryLocked returns when the oldest queued task reaches the QueueTimeout.
func (s *scheduler) expiryLocked() instant {
	if timeout := s.pool.settings.QueueTimeout; timeout > 0 {
		return max(s.pool.queue.OldestExpirable(), s.queueTimeoutSince).Add(timeout)
	}
	return never
}

func (s *scheduler) setAlarmLocked() {
	p := s.pool
	due := min(p.crew.retirementLocked(), s.expiryLocked(), p.stuck.nextCheckLocked(), p.queue.NextDue(), p.admission.waiters.nextDue())
	if p.pace.limited() {
		wanted := p.queue.HasReady() || p.admission.waiters.all.Len() > 0
		due = min(due, p.pace.await(wanted, p.nowLocked()))
	}
	if !s.alarm.ringsBy(due) {
		s.alarm.reset(due, p.nowLocked(), s.ring)
	}
}

func (s *scheduler) ring() {
	s.pool.lock()
	s.alarm.set = false
	s.pool.stuck.findLocked()
	s.pool.scheduleAndUnlock()
}
