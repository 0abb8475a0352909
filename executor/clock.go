package executor

import (
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// instant is a monotonic time. It counts from just before the pool was made, so
// that 0 can mean "not taken".
type instant = queue.Time

const never = queue.Never

func (p *Pool) now() instant { return instant(time.Since(p.epoch)) + 1 }

// nowLocked reads the clock at most once while the locks are held, so that all
// the decisions made under them agree about the time.
func (p *Pool) nowLocked() instant {
	if p.sched.now == 0 {
		p.sched.now = p.now()
	}
	return p.sched.now
}

// instantOf takes a time before the pool was made for the pool's first instant.
func (p *Pool) instantOf(t time.Time) instant { return instant(1).Add(max(t.Sub(p.epoch), 0)) }

func (p *Pool) timeOf(i instant) time.Time { return p.epoch.Add(i.Sub(1)) }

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
