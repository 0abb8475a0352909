package executor

import (
	"context"
	"log/slog"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// stuckWatch says when a running task is logged as stuck.
type stuckWatch struct {
	pool      *Pool
	after     time.Duration // 0 for never
	nextCheck instant
}

type stuckState uint8

const (
	notStuck stuckState = iota
	stuckCounted
	stuckLogged
)

// stuckTask is a running task, with its submitter's values for the log.
type stuckTask struct {
	inspect.Task
	values context.Context
}

// stacksPerWarning keeps a pool whose every worker hangs from flooding the log.
const stacksPerWarning = 5

// nextCheckLocked returns when a running task could next turn out stuck.
func (s *stuckWatch) nextCheckLocked() instant {
	if s.after == 0 || s.pool.workers.active() == 0 {
		return never
	}
	return s.nextCheck
}

// findLocked has the tasks logged that have newly run past stuckAfter.
func (s *stuckWatch) findLocked() {
	p := s.pool
	now := p.nowLocked()
	if s.after == 0 || now < s.nextCheck {
		return
	}
	s.nextCheck = now.Add(s.after)
	var stuck []stuckTask
	for r := range p.workers.running {
		if due := r.startedAt.Add(s.after); due > now {
			s.nextCheck = min(s.nextCheck, due)
		} else if r.stuck == notStuck {
			r.stuck = stuckCounted
			stuck = append(stuck, stuckTask{r.describe(now), r.job.Values})
		}
	}
	if len(stuck) > 0 {
		p.sched.afterUnlock(func() { p.log.stuck.Add(len(stuck), stuck[0]) })
	}
}

// logStuck shows where the stuck tasks are now. If the throttle has held the
// warning back until all have ended, it names example instead.
func (s *stuckWatch) logStuck(count int, example stuckTask) {
	p := s.pool
	var stuck []stuckTask
	var tasks []inspect.Task
	p.lock()
	for r := range p.workers.running {
		if r.stuck == stuckCounted && len(stuck) < stacksPerWarning {
			r.stuck = stuckLogged
			task := r.describe(p.nowLocked())
			stuck, tasks = append(stuck, stuckTask{task, r.job.Values}), append(tasks, task)
		}
	}
	p.unlock()

	stacks := inspect.Stacks(tasks)
	if len(stuck) == 0 {
		stuck = append(stuck, example)
	}
	for _, task := range stuck {
		attrs := append(taskAttrs(task.Worker, task.Name, task.Key), slog.Duration("running", task.Age), slog.Int("count", count))
		if stack := stacks[task.Goroutine]; stack != "" {
			attrs = append(attrs, slog.String("stack", stack))
		}
		p.log.warn(task.values, "task is stuck: it has run longer than stuckAfter", attrs...)
	}
}
