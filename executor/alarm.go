package executor

import (
	"math"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// instant is a monotonic time, counted from just before the pool was made, so
// that 0 can mean "not taken".
type instant int64

const never instant = math.MaxInt64

func (p *Pool) now() instant { return instant(time.Since(p.epoch)) + 1 }

func (i instant) add(d time.Duration) instant { return i + min(instant(d), never-i) }

func (i instant) since(earlier instant) time.Duration { return time.Duration(i - earlier) }

// alarm is the one timer behind KeepAlive, QueueTimeout and stuck tasks. It is
// only ever moved earlier: ringing for nothing is cheaper than resetting it
// for each task.
type alarm struct {
	timer *time.Timer
	set   bool
	at    instant
	// queueTimedSince stands in for the arrival of tasks that were queued before
	// there was a QueueTimeout.
	queueTimedSince instant
}

func (p *Pool) setAlarmLocked() {
	a := &p.alarm
	due := min(p.retirementLocked(), p.expiryLocked(), p.stuckCheckLocked())
	if due == never || a.set && a.at <= due {
		return
	}
	a.set, a.at = true, due
	if wait := due.since(p.now()); a.timer == nil {
		a.timer = time.AfterFunc(wait, p.ring)
	} else {
		a.timer.Reset(wait)
	}
}

func (p *Pool) ring() {
	p.lock()
	p.alarm.set = false
	expired := p.expireLocked()
	stuck := p.findStuckLocked()
	p.unlock() // retires workers and sets the next alarm

	if len(stuck) > 0 {
		p.log.stuck.Add(len(stuck), stuck[0])
	}
	p.reportDrops(expired...)
}

// expiryLocked returns when the oldest queued task reaches the QueueTimeout.
func (p *Pool) expiryLocked() instant {
	if p.settings.QueueTimeout == 0 || p.queue.len() == 0 {
		return never
	}
	return max(p.queue.oldestQueuedAt(), p.alarm.queueTimedSince).add(p.settings.QueueTimeout)
}

// expireLocked drops the tasks that have waited too long. Whoever takes from
// the queue calls it first, since the alarm can be late.
func (p *Pool) expireLocked() (expired []drop) {
	for due := p.expiryLocked(); due != never && due <= p.now(); due = p.expiryLocked() {
		expired = append(expired, p.dropLocked(p.queue.popOldest(), inspect.QueueTimeout))
	}
	return expired
}
