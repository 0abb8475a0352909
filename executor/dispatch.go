package executor

import (
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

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
	fastTakeAllowed   bool // see worker.takeFast

	// These are decided under the locks and done after them, because they are slow
	// or may call the user's code.
	toWake *worker // linked by nextToWake
	toCall []func()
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
	if set := p.joinSets.Front(); set != nil && p.whereToStartLocked(fromItsCaller) != nowhere {
		set.wakeLocked() // it will come through here too, and wake the next
	}
	p.workers.retireIdleLocked()
	p.watchForDeadlocksLocked()
	s.setAlarmLocked()
	p.drain.notice(p.busynessLocked())
	p.tidyIfDoneLocked()
	s.allowFastPathsLocked()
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
	if p.isControlledLocked() {
		p.advanceControlLocked()
	}
	if p.queue.Delayed() > 0 {
		p.queue.Advance(p.nowLocked())
	}
	for due := s.expiryLocked(); due != never && due <= p.nowLocked(); due = s.expiryLocked() {
		p.reporter.addLocked(p.reporter.abandonLocked(p.queue.Expire(), inspect.QueueTimeout))
	}
	if p.isBreakerOpenLocked() && p.admission.waiters.all.Len() > 0 {
		p.admission.serveWaitersLocked() // they have had no trial, unlike some that are queued
	}
	s.dispatchLocked()
	if p.drain.limited {
		p.drain.giveUpHeldLocked()
	}
	if p.admission.waiters.all.Len() > 0 {
		p.admission.serveWaitersLocked()
		if p.drain.limited { // again, since a waiter may have taken the last start in time
			p.drain.giveUpHeldLocked()
		}
	}
}

// dependsOnTimeLocked reports whether advanceLocked may find work although nothing
// has changed but the time.
func (s *scheduler) dependsOnTimeLocked() bool {
	return s.pool.rate.limited() || s.pool.queue.Delayed() > 0
}

// isBehindLocked reports whether the alarm is late for a task or a waiting submitter.
func (s *scheduler) isBehindLocked() bool {
	p := s.pool
	now := p.nowLocked()
	return min(s.expiryLocked(), p.queue.NextDue(), p.admission.waiters.nextDue()) <= now || p.rate.awaited && p.rate.allows(now)
}

func (s *scheduler) dispatchLocked() {
	for p := s.pool; p.queue.HasReady(); {
		where := p.whereToStartLocked(fromQueue)
		if where == nowhere {
			return
		}
		var j job
		if p.isBreakerOpenLocked() {
			j = p.popTrialLocked()
		} else {
			j = p.queue.Pop()
		}
		p.startLocked(&j, where)
	}
}

// origin is where a task that wants to start comes from.
type origin int

const (
	fromSubmitter       origin = iota // it is new, and the queue has room for it
	fromOverflow                      // it is new, and the queue has no room for it
	fromQueue                         // it is the next in the queue
	fromQueueAfterATask               // it will be the next when a busy worker comes free
	fromItsCaller                     // its submitter, or someone who waits for it, offers to run it
)

// venue is where a task starts.
type venue int

const (
	nowhere venue = iota
	onIdleWorker
	onNewWorker
	onCaller
)

// whereToStartLocked answers "may this task start now, and where?" for a task that
// is due and has its key's turn. Every start follows from this answer, including
// those by the fast paths. Below Core, and for a task that overflows the queue, the
// answer is the JDK's.
func (p *Pool) whereToStartLocked(from origin) venue {
	s, workers, idle := p.settings, p.workers.all.Len(), p.workers.idle.Len()
	if from == fromQueueAfterATask {
		idle++
	}
	limit := p.limitLocked()
	belowCore := workers < min(max(s.Core, 1), limit)
	switch {
	case p.holds != 0, p.rate.limited() && !p.rate.allows(p.nowLocked()):
		return nowhere
	case from == fromItsCaller:
		return onCaller
	case belowCore && (from == fromSubmitter || from == fromOverflow):
		return onNewWorker
	case idle > 0 && workers-idle < limit:
		return onIdleWorker
	case workers >= limit:
		return nowhere
	case belowCore, s.Growth != QueueFirst, from == fromOverflow:
		return onNewWorker
	case p.queue.Count(queue.Stored) > 0, p.requeuedLocked() > 0 && p.queue.Len() > s.QueueCapacity:
		// These tasks are queued whatever the capacity, so they never overflow.
		return onNewWorker
	default:
		return nowhere
	}
}

// startLocked begins an attempt of an accepted job, where whereToStartLocked said.
// For onCaller it returns the runner, and the caller must call its runOnCaller.
// A job that has been cancelled is given up instead, and the result is nil.
func (p *Pool) startLocked(j *job, where venue) *runner {
	if x := j.Extras; x != nil {
		if x.promise != nil && x.promise.mustNotStartLocked() {
			p.reporter.addLocked(p.reporter.abandonCancelledLocked(*j))
			return nil
		}
		if x.keyed {
			p.admission.waiters.keyChanged(x.line()) // its share of the queue has room
		}
		if x.attempt() > 1 && !x.retries.snoozed() {
			p.counters.retried++
		}
	}
	if p.rate.limited() {
		p.rate.spend(p.nowLocked())
	}
	r := p.workers.runnerLocked(where)
	if r.job = *j; !j.Extras.plain() {
		j.Extras.runner = r
	}
	if set := j.Extras.joinSet(); set != nil {
		set.running.PushBack(&r.inJoinSet, r)
	} else if j.Extras.awaited() && p.deadlocks.briefUntil == 0 {
		p.deadlocks.briefUntil = p.nowLocked().Add(briefWait)
	}
	r.begin(p.counters.nowIfTimedLocked())
	if p.isControlledLocked() {
		r.beginControlLocked()
	}
	if where != onCaller {
		return nil
	}
	p.counters.callerRan++
	return r
}

// allowFastPathsLocked lets jobs pass through a busy pool by putFast, putWithKey and
// takeFast, which skip the scheduler. The first and last take only one lock each, so that
// submitters and workers do not meet. None decides anything: they are allowed while the
// scheduler knows what the full path would do, and that could call for no further change.
func (s *scheduler) allowFastPathsLocked() {
	p := s.pool
	// A rate limit must count each start, and its answer changes with the time.
	heldBack := p.holds != 0 || p.rate.limited()

	// takeFast makes room, which a waiter would want, does not look for expired tasks, and tells no controller.
	s.fastTakeAllowed = !heldBack && !p.isControlledLocked() && p.admission.waiters.all.Len() == 0 && p.settings.QueueTimeout == 0 &&
		p.whereToStartLocked(fromQueueAfterATask) == onIdleWorker

	p.put.room = 0
	switch {
	case heldBack, p.whereToStartLocked(fromSubmitter) != nowhere:
	case p.state != Running, !p.put.fifo, p.drain.begun: // the next job is refused, ranked, or noted for the drain
	case p.settings.QueueTimeout > 0 && s.expiryLocked() == never: // the next job must set the alarm
	default:
		p.put.room = p.admission.roomLocked()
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
	due := min(p.workers.retirementLocked(), s.expiryLocked(), p.stuck.nextCheckLocked(), p.deadlocks.nextCheck(), p.queue.NextDue(), p.admission.waiters.nextDue())
	if p.isControlledLocked() {
		trial, _ := p.nextTrialLocked()
		due = min(due, trial, p.stallLocked())
	}
	if p.rate.limited() {
		due = min(due, p.rate.await(p.wantedStartsLocked() > 0, p.nowLocked()))
		if p.lackingTurnsLocked() > 0 {
			chans.Notify(p.rate.shared.lacking)
		}
	}
	if !s.alarm.ringsBy(due) {
		s.alarm.reset(due, p.nowLocked(), s.ring)
	}
}

func (s *scheduler) ring() {
	s.pool.lock()
	s.alarm.set = false
	s.pool.stuck.findLocked()
	s.pool.endBriefWaitsLocked()
	s.pool.scheduleAndUnlock()
}

// alarm is the pool's one timer. It is only ever moved earlier, because ringing
// for nothing is cheaper than resetting it for each task.
type alarm struct {
	timer *time.Timer
	set   bool
	at    instant
}

func (a *alarm) ringsBy(due instant) bool { return due == never || a.set && a.at <= due }

func (a *alarm) reset(due, now instant, ring func()) {
	a.set, a.at = true, due
	if a.timer == nil {
		a.timer = time.AfterFunc(due.Sub(now), ring)
	} else {
		a.timer.Reset(due.Sub(now))
	}
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
