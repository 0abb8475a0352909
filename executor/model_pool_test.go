package executor_test

import (
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// model is the rules of a pool, written as plainly as possible: one goroutine,
// slices and linear searches. Its tasks run until they are told to finish.
type model struct {
	executor.Settings
	now     time.Duration
	tasks   []*modelTask
	queue   []*modelTask    // oldest first
	waiting []*modelTask    // for room, oldest first
	idle    []time.Duration // since when each idle worker has been so, longest first
	stats   executor.Stats
	dropped [inspect.DropReasons]uint64
}

// taskSpec is how a task is submitted.
type taskSpec struct {
	Future   bool
	Untied   bool   // its submitter's context cannot end
	Key      string // empty for none
	Priority int
}

// taskView is what can be seen of a task from outside the pool.
type taskView struct {
	Stage     stage
	Why       string // it was refused or dropped, or its context was cancelled while it runs
	Completed bool   // its future
}

type stage string

const (
	waitsForRoom stage = "waits for room"
	refused      stage = "refused"
	queued       stage = "queued"
	onWorker     stage = "runs on a worker"
	onCaller     stage = "runs on its caller"
	finished     stage = "finished"
	dropped      stage = "dropped"
)

type modelTask struct {
	taskSpec
	taskView
	id       int
	policy   executor.Policy // when it was submitted
	since    time.Duration   // it was queued
	deadline time.Duration   // 0 for none
	joined   bool
}

func (t *modelTask) running() bool { return t.Stage == onWorker || t.Stage == onCaller }

// interrupt cancels a running task's context. The first cause stands.
func (t *modelTask) interrupt(why string) {
	if t.running() && t.Why == "" {
		t.Why = why
	}
}

func (m *model) submit(spec taskSpec) {
	t := &modelTask{taskSpec: spec, id: len(m.tasks), policy: m.Policy}
	m.tasks = append(m.tasks, t)
	switch {
	case m.stats.State != executor.Running:
		m.refuse(t, "shutdown")
	case m.admit(t):
	case m.Policy == executor.Abort:
		m.refuse(t, "full")
	case m.Policy == executor.Block, m.Policy == executor.CallerRuns:
		t.Stage = waitsForRoom
		m.waiting = append(m.waiting, t)
	default:
		m.stats.Accepted++
		m.enqueue(t)
		victim := m.queue[0]
		if m.Policy == executor.Discard {
			victim = t
		} else if m.Order == executor.ByPriority {
			victim = m.inOrder()[len(m.queue)-1]
		}
		if victim == t {
			m.drop(victim, inspect.Discarded)
		} else {
			m.drop(victim, inspect.Evicted)
		}
	}
}

func (m *model) admit(t *modelTask) bool {
	free := m.hasTurn(t)
	canGrow := free && m.stats.Workers < m.Max
	switch {
	case free && m.belowCore():
		m.hire()
		m.start(t, onWorker)
	case free && len(m.idle) > 0:
		m.start(t, onWorker)
	case canGrow && (m.Growth == executor.Eager || len(m.queue) >= m.QueueCapacity):
		m.hire()
		m.start(t, onWorker)
	case len(m.queue) < m.QueueCapacity:
		m.enqueue(t)
	case free && t.policy == executor.CallerRuns:
		m.start(t, onCaller)
	default:
		return false
	}
	m.stats.Accepted++
	return true
}

func (m *model) belowCore() bool { return m.stats.Workers < max(m.Core, 1) }

// hasTurn reports whether no task with t's key is running, or queued before it.
func (m *model) hasTurn(t *modelTask) bool {
	ahead := m.queue
	if i := slices.Index(m.queue, t); i >= 0 {
		ahead = m.queue[:i]
	}
	return t.Key == "" ||
		!slices.ContainsFunc(ahead, func(other *modelTask) bool { return other.Key == t.Key }) &&
			!slices.ContainsFunc(m.tasks, func(other *modelTask) bool { return other.Key == t.Key && other.running() })
}

func (m *model) inOrder() []*modelTask {
	tasks := slices.Clone(m.queue)
	switch m.Order {
	case executor.LIFO:
		slices.Reverse(tasks)
	case executor.ByPriority:
		slices.SortStableFunc(tasks, func(a, b *modelTask) int { return b.Priority - a.Priority })
	}
	return tasks
}

func (m *model) hire() {
	m.idle = append(m.idle, m.now)
	m.stats.Workers++
	m.stats.LargestWorkers = max(m.stats.LargestWorkers, m.stats.Workers)
}

func (m *model) enqueue(t *modelTask) {
	t.Stage, t.since = queued, m.now
	m.queue = append(m.queue, t)
}

func without(tasks []*modelTask, t *modelTask) []*modelTask {
	return slices.DeleteFunc(slices.Clone(tasks), func(other *modelTask) bool { return other == t })
}

func (m *model) start(t *modelTask, where stage) {
	m.queue, t.Stage = without(m.queue, t), where
	m.stats.Active++
	if where == onWorker {
		m.idle = m.idle[:len(m.idle)-1]
	} else {
		m.stats.CallerRan++
	}
	if m.TaskTimeout > 0 {
		t.deadline = m.now + m.TaskTimeout
	}
}

func (m *model) refuse(t *modelTask, why string) {
	m.waiting, t.taskView = without(m.waiting, t), taskView{Stage: refused, Why: why}
	m.stats.Rejected++
}

func (m *model) drop(t *modelTask, reason inspect.DropReason) {
	m.queue, t.taskView = without(m.queue, t), taskView{dropped, reason.String(), t.Future}
	m.stats.Dropped++
	m.dropped[reason]++
}

func (m *model) finish(t *modelTask, how ending) {
	if t.Stage == onWorker && m.stats.Workers > m.Max {
		m.stats.Workers--
	} else if t.Stage == onWorker {
		m.idle = append(m.idle, m.now)
	}
	t.taskView = taskView{Stage: finished, Completed: t.Future}
	m.stats.Active--
	switch how {
	case succeeds:
		m.stats.Succeeded++
	case panics:
		m.stats.Panicked++
		fallthrough
	default:
		m.stats.Failed++
	}
}

// cancel is Future.Cancel, or the end of the submitter's context.
func (m *model) cancel(t *modelTask) {
	switch {
	case t.Stage == waitsForRoom:
		m.refuse(t, "cancelled")
	case t.Future && t.Stage == queued:
		m.drop(t, inspect.Cancelled)
	case t.Future:
		t.interrupt("cancelled")
	}
}

func (m *model) prestart() {
	for m.stats.State == executor.Running && m.stats.Workers < m.Core {
		m.hire()
	}
}

func (m *model) reconfigure(s executor.Settings) {
	if s.Core < m.Core || s.AllowCoreTimeout && !m.AllowCoreTimeout {
		for i := range m.idle {
			m.idle[i] = m.now
		}
	}
	if m.QueueTimeout == 0 {
		for _, t := range m.queue {
			t.since = m.now
		}
	}
	m.Settings = s
}

func (m *model) shutdown() { m.stats.State = max(m.stats.State, executor.Shutdown) }

func (m *model) shutdownNow() (returned []int) {
	m.stats.State = max(m.stats.State, executor.Stop)
	for _, t := range m.inOrder() {
		m.drop(t, inspect.Shutdown)
		if !t.Future {
			returned = append(returned, t.id)
		}
	}
	for _, t := range m.tasks {
		t.interrupt("shutdown")
	}
	return returned
}

// sleep takes whole seconds, as do all of the model's settings.
func (m *model) sleep(d time.Duration) {
	for range d / time.Second {
		m.now += time.Second
		m.settle()
	}
}

// settle does what a pool does of its own accord.
func (m *model) settle() {
	for _, t := range m.tasks {
		if t.Stage == queued && m.QueueTimeout > 0 && m.now >= t.since+m.QueueTimeout {
			m.drop(t, inspect.QueueTimeout)
		}
		if t.deadline > 0 && m.now >= t.deadline {
			t.interrupt("timeout")
		}
	}
	for again := true; again; {
		m.dispatch()
		m.serveWaiting()
		m.retire()
		again = m.serveJoiner()
	}
	m.stats.Queued = len(m.queue)
	if m.stats.State != executor.Running && m.stats.Active+m.stats.Queued == 0 {
		m.stats.State = executor.Terminated
	}
}

func (m *model) dispatch() {
	for _, t := range m.inOrder() {
		if !m.hasTurn(t) {
			continue
		}
		if len(m.idle) == 0 && (m.belowCore() || m.Growth == executor.Eager && m.stats.Workers < m.Max) {
			m.hire()
		}
		if len(m.idle) > 0 {
			m.start(t, onWorker)
		}
	}
}

func (m *model) serveWaiting() {
	for _, t := range m.waiting {
		if m.stats.State != executor.Running {
			m.refuse(t, "shutdown")
		} else if m.admit(t) {
			m.waiting = without(m.waiting, t)
		}
	}
}

func (m *model) retire() {
	for len(m.idle) > 0 {
		surplus := m.stats.Workers > m.Core || m.AllowCoreTimeout
		lastAndNeeded := m.stats.Workers == 1 && len(m.queue) > 0
		timedOut := surplus && !lastAndNeeded && m.now >= m.idle[0]+m.KeepAlive
		if !timedOut && m.stats.Workers <= m.Max && m.stats.State == executor.Running {
			return
		}
		m.idle = m.idle[1:]
		m.stats.Workers--
	}
}

// serveJoiner comes last, because a joiner has to wake before it can take its task.
func (m *model) serveJoiner() bool {
	for _, t := range m.queue {
		if t.joined && m.hasTurn(t) {
			m.start(t, onCaller)
			return true
		}
	}
	return false
}
