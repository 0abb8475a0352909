package executor

import "github.com/poolhouse/poolhouse/executor/internal/queue"

// origin is where a task that wants to start comes from.
type origin int

const (
	fromSubmitter       origin = iota // it is new, and the queue has room for it
	fromOverflow                      // it is new, and the queue has no room for it
	fromQueue                         // it is the next in the queue
	fromQueueAfterATask               // it will be the next when a busy worker comes free
	fromItsCaller                     // its submitter or joiner offers to run it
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
// those by the shortcuts. Below Core, and for a task that overflows the queue, the
// answer is the JDK's.
func (p *Pool) whereToStartLocked(from origin) venue {
	s, workers, idle := p.settings, p.crew.workers.Len(), p.crew.idle.Len()
	if from == fromQueueAfterATask {
		idle++
	}
	belowCore := workers < max(s.Core, 1)
	switch {
	case p.pace.paused, p.pace.limited() && !p.pace.allows(p.nowLocked()):
		return nowhere
	case from == fromItsCaller:
		return onCaller
	case belowCore && (from == fromSubmitter || from == fromOverflow):
		return onNewWorker
	case idle > 0 && workers-idle < s.Max:
		return onIdleWorker
	case workers >= s.Max:
		return nowhere
	case belowCore, s.Growth == Eager, from == fromOverflow:
		return onNewWorker
	case p.queue.Count(queue.Stored) > 0, p.queue.Count(queue.Retry) > 0 && p.queue.Len() > s.QueueCapacity:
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
	if t := j.Ticket; t != nil {
		if t.promise != nil && t.promise.mustNotStartLocked() {
			p.reporter.addLocked(p.reporter.abandonCancelledLocked(*j))
			return nil
		}
		p.stoppedWaitingLocked(t)
		if t.attempt() > 1 {
			p.tally.retried++
		}
	}
	if p.pace.limited() {
		p.pace.spend(p.nowLocked())
	}
	r := p.crew.runnerLocked(where)
	if r.job = *j; j.Ticket.hasKey() {
		j.Ticket.runner = r
	}
	r.begin(p.tally.nowIfWatchedLocked())
	if where != onCaller {
		return nil
	}
	p.tally.callerRan++
	return r
}

// stoppedWaitingLocked follows each start and each end of a job. It frees whatever
// the job may have held while it waited.
func (p *Pool) stoppedWaitingLocked(t *ticket) {
	if t.keyed {
		p.admission.waiters.keyChanged(t.key)
	}
	if t.promise != nil && t.promise.queued {
		t.promise.leftQueueLocked()
	}
}
