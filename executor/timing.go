package executor

import (
	"cmp"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// timing measures tasks, but only while something wants the figures: reading
// the clock costs about as much as all the rest of a task's passage.
type timing struct {
	observers   int
	stuckAfter  time.Duration
	stuckCheck  instant     // when to look for stuck tasks next; set with stuckAfter
	watched     atomic.Bool // written under both locks
	waited, ran inspect.Histogram
}

type stuckState uint8

const (
	notStuck stuckState = iota
	stuckCounted
	stuckLogged
)

// stacksPerWarning keeps a pool whose every worker hangs from flooding the log.
const stacksPerWarning = 5

// nowIfTimedLocked needs only mu.
func (p *Pool) nowIfTimedLocked() instant {
	if !p.timing.watched.Load() {
		return 0
	}
	return p.now()
}

// retimeLocked turns the clocks on or off after a change in who needs them.
func (p *Pool) retimeLocked() {
	watched := p.timing.observers > 0 || p.timing.stuckAfter > 0
	if was := p.timing.watched.Swap(watched); watched && !was {
		now := p.now()
		for r := range p.runningLocked {
			r.startedAt = now
		}
	}
	p.gate.timed = watched || p.settings.QueueTimeout > 0
}

// stuckCheckLocked returns when a running task could next turn out stuck.
func (p *Pool) stuckCheckLocked() instant {
	if p.timing.stuckAfter == 0 || p.activeLocked() == 0 {
		return never
	}
	return p.timing.stuckCheck
}

// findStuckLocked returns the tasks that have newly run past stuckAfter.
func (p *Pool) findStuckLocked() (stuck []inspect.Task) {
	t, now := &p.timing, p.now()
	if t.stuckAfter == 0 || now < t.stuckCheck {
		return nil
	}
	t.stuckCheck = now.add(t.stuckAfter)
	for r := range p.runningLocked {
		if due := r.startedAt.add(t.stuckAfter); due > now {
			t.stuckCheck = min(t.stuckCheck, due)
		} else if r.stuck == notStuck {
			r.stuck = stuckCounted
			stuck = append(stuck, r.describe(now))
		}
	}
	return stuck
}

// logStuck shows where the stuck tasks are now. If the throttle has held the
// warning back until all have ended, it names example instead.
func (p *Pool) logStuck(count int, example inspect.Task) {
	var tasks []inspect.Task
	p.mu.Lock()
	now := p.now()
	for r := range p.runningLocked {
		if r.stuck == stuckCounted && len(tasks) < stacksPerWarning {
			r.stuck = stuckLogged
			tasks = append(tasks, r.describe(now))
		}
	}
	p.mu.Unlock()

	stacks := inspect.Stacks(tasks)
	if len(tasks) == 0 {
		tasks = append(tasks, example)
	}
	for _, task := range tasks {
		attrs := append(taskAttrs(task.Worker, task.Name, task.Key), slog.Duration("running", task.Age), slog.Int("count", count))
		if stack := stacks[task.Goroutine]; stack != "" {
			attrs = append(attrs, slog.String("stack", stack))
		}
		p.log.warn("task is stuck: it has run longer than stuckAfter", attrs...)
	}
}

// describeRunningLocked lists the running tasks. It needs only mu.
func (p *Pool) describeRunningLocked() (tasks []inspect.Task) {
	now := p.nowIfTimedLocked()
	for r := range p.runningLocked {
		tasks = append(tasks, r.describe(now))
	}
	return tasks
}

func longestFirst(tasks []inspect.Task) []inspect.Task {
	slices.SortStableFunc(tasks, func(a, b inspect.Task) int { return cmp.Compare(b.Age, a.Age) })
	return tasks
}

func (r *runner) describe(now instant) inspect.Task {
	info := r.pool.infoOf(r.job.ticket)
	task := inspect.Task{Name: info.Name, Key: info.Key, Worker: r.worker, Goroutine: r.goroutine.Load()}
	if now != 0 {
		task.Age = now.since(r.startedAt)
	}
	return task
}
