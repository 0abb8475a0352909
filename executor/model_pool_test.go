package executor_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// model is the rules of a pool, written as plainly as possible: one goroutine,
// slices and linear searches. Its tasks run until they are told to finish.
type model struct {
	executor.Settings
	now      time.Duration
	tasks    []*modelTask
	accepted []*modelTask    // the unfinished ones, oldest first
	queue    []*modelTask    // those that are due, oldest first
	line     []*modelTask    // under Fair, those of them that have their turn, in the order in which they got it
	delayed  []*modelTask    // those that are not
	waiting  []*modelTask    // for room, oldest first
	idle     []time.Duration // since when each idle worker has been so, longest first
	rateDebt time.Duration   // each start adds modelInterval, and time pays it off
	stats    executor.Stats
	dropped  [inspect.DropReasons]uint64
}

// modelInterval is the time between starts under the model's one rate limit.
const modelInterval = 2 * time.Second

// taskSpec is how a task is submitted.
type taskSpec struct {
	Future   bool
	Untied   bool   // its submitter's context cannot end
	Key      string // empty for none
	Priority int
	Delay    time.Duration
	Tries    int // 0 for as many as the pool says
}

// taskView is what can be seen of a task from outside the pool.
type taskView struct {
	Stage     stage
	Why       string // it was refused, dropped or given up, or its context was cancelled while it runs
	Completed bool   // its future
	Attempts  int    // that have begun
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
	givenUp      stage = "given up"
)

type modelTask struct {
	taskSpec
	taskView
	id                int
	policy            executor.Policy // when it was submitted
	retry             executor.Retry  // when its attempt began
	due               time.Duration
	deadline          time.Duration // 0 for none
	joined, cancelled bool
}

func (t *modelTask) running() bool { return t.Stage == onWorker || t.Stage == onCaller }

// interrupt cancels a running task's context. The first cause stands.
func (t *modelTask) interrupt(why string) {
	if t.running() && t.Why == "" {
		t.Why = why
	}
}

func (m *model) submit(spec taskSpec) {
	t := &modelTask{taskSpec: spec, id: len(m.tasks), policy: m.Policy, due: m.now + spec.Delay}
	m.tasks = append(m.tasks, t)
	switch {
	case m.stats.State != executor.Running:
		m.refuse(t, "shutdown")
	case m.admit(t):
	case m.Policy == executor.Abort, spec.Delay > 0 && m.QueueCapacity == 0:
		m.refuse(t, "full")
	case m.Policy == executor.Block, m.Policy == executor.CallerRuns:
		t.Stage = waitsForRoom
		m.waiting = append(m.waiting, t)
	default:
		victim := m.victimFor(t)
		m.accept(t)
		if victim == t {
			m.abandon(victim, inspect.Discarded)
		} else {
			m.abandon(victim, inspect.Evicted)
			m.enqueue(t)
		}
	}
}

func (m *model) victimFor(t *modelTask) *modelTask {
	candidates := m.queue
	switch {
	case m.Policy == executor.Discard:
		return t
	case m.keyIsFull(t):
		candidates = those(m.accepted, func(other *modelTask) bool { return other.Key == t.Key && slices.Contains(m.queue, other) })
	case m.Order == executor.ByPriority:
		candidates = those(m.inOrder(), func(other *modelTask) bool { return other.Priority < t.Priority })
		slices.Reverse(candidates)
	}
	return append(those(candidates, func(other *modelTask) bool { return other.Attempts == 0 }), t)[0]
}

func (m *model) admit(t *modelTask) bool {
	full := m.retries() > 0 && m.Max != executor.Unbounded && m.QueueCapacity != executor.Unbounded &&
		m.queued()+m.busyWorkers() >= m.Max+m.QueueCapacity
	room := m.queued() < m.QueueCapacity && !m.keyIsFull(t)
	free := t.due <= m.now && m.hasTurn(t) && m.mayStart()
	canGrow := free && m.stats.Workers < m.Max
	switch {
	case full:
		return false
	case free && m.belowCore():
		m.hire()
		m.start(t, onWorker)
	case free && m.hasIdleWorker():
		m.start(t, onWorker)
	case canGrow && (m.Growth == executor.Eager || !room || m.retriesOverflow()):
		m.hire()
		m.start(t, onWorker)
	case room:
		m.enqueue(t)
	case free && t.policy == executor.CallerRuns:
		m.start(t, onCaller)
	default:
		return false
	}
	m.accept(t)
	return true
}

func (m *model) accept(t *modelTask) {
	m.accepted = append(m.accepted, t)
	m.stats.Accepted++
}

func (m *model) belowCore() bool       { return m.stats.Workers < max(m.Core, 1) }
func (m *model) busyWorkers() int      { return m.stats.Workers - len(m.idle) }
func (m *model) hasIdleWorker() bool   { return len(m.idle) > 0 && m.busyWorkers() < m.Max }
func (m *model) queued() int           { return len(m.queue) + len(m.delayed) }
func (m *model) retriesOverflow() bool { return m.retries() > 0 && m.queued() > m.QueueCapacity }

func (m *model) retries() int {
	return len(those(m.accepted, func(t *modelTask) bool { return t.Stage == queued && t.Attempts > 0 }))
}

func (m *model) keyIsFull(t *modelTask) bool {
	same := those(m.accepted, func(other *modelTask) bool { return other.Key == t.Key && other.Stage == queued })
	return t.Key != "" && m.QueueCapacityPerKey > 0 && len(same) >= m.QueueCapacityPerKey
}

func (m *model) mayStart() bool {
	return !m.stats.Paused && m.rateDebt <= time.Duration(max(m.RateLimit.Burst, 1)-1)*modelInterval
}

// hasTurn reports whether fewer than MaxPerKey unfinished tasks with t's key were accepted before it.
func (m *model) hasTurn(t *modelTask) bool {
	same := those(m.accepted, func(other *modelTask) bool { return other.Key == t.Key })
	return t.Key == "" || slices.Index(append(same, t), t) < max(m.MaxPerKey, 1)
}

func (m *model) lineUp() {
	m.line = those(m.line, func(t *modelTask) bool { return slices.Contains(m.queue, t) && m.hasTurn(t) })
	for _, t := range m.queue {
		if m.hasTurn(t) && !slices.Contains(m.line, t) {
			m.line = append(m.line, t)
		}
	}
}

func (m *model) inOrder() []*modelTask {
	tasks := slices.Clone(m.queue)
	switch m.Order {
	case executor.Fair:
		m.lineUp()
		return slices.Clone(m.line)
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
	t.Stage, t.Why = queued, ""
	if t.due > m.now {
		m.delayed = append(m.delayed, t)
		slices.SortStableFunc(m.delayed, func(a, b *modelTask) int { return cmp.Compare(a.due, b.due) })
	} else {
		m.queue, t.due = append(m.queue, t), m.now
		m.lineUp()
	}
}

func those(tasks []*modelTask, suits func(*modelTask) bool) []*modelTask {
	return slices.DeleteFunc(slices.Clone(tasks), func(t *modelTask) bool { return !suits(t) })
}

func without(tasks []*modelTask, t *modelTask) []*modelTask {
	return those(tasks, func(other *modelTask) bool { return other != t })
}

func (m *model) start(t *modelTask, where stage) {
	m.queue, t.Stage, t.retry, t.deadline = without(m.queue, t), where, m.Retry, 0
	m.line = without(m.line, t)
	m.stats.Active++
	if t.Attempts++; t.Attempts > 1 {
		m.stats.Retried++
	}
	if where == onWorker {
		m.idle = m.idle[:len(m.idle)-1]
	} else {
		m.stats.CallerRan++
	}
	if m.TaskTimeout > 0 {
		t.deadline = m.now + m.TaskTimeout
	}
	if m.RateLimit.Tasks > 0 {
		m.rateDebt += modelInterval
	}
}

func (m *model) refuse(t *modelTask, why string) {
	m.waiting, t.taskView = without(m.waiting, t), taskView{Stage: refused, Why: why}
	m.stats.Rejected++
}

func (m *model) end(t *modelTask, how stage, why string) {
	m.accepted, m.queue, m.delayed = without(m.accepted, t), without(m.queue, t), without(m.delayed, t)
	t.Stage, t.Why, t.Completed = how, why, t.Future
	m.lineUp()
}

func (m *model) abandon(t *modelTask, reason inspect.DropReason) {
	if t.Attempts > 0 {
		m.end(t, givenUp, reason.String())
		m.stats.Failed++
		return
	}
	m.end(t, dropped, reason.String())
	m.stats.Dropped++
	m.dropped[reason]++
}

func (m *model) finish(t *modelTask, how ending) {
	if t.Stage == onWorker {
		m.idle = append(m.idle, m.now)
	}
	m.stats.Active--
	if how == returnsError && t.Attempts < cmp.Or(t.Tries, t.retry.Attempts) && !t.cancelled {
		t.due = m.now + t.retry.Backoff
		m.enqueue(t)
		return
	}
	m.end(t, finished, "")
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
		m.abandon(t, inspect.Cancelled)
	case t.Future:
		t.interrupt("cancelled")
		t.cancelled = true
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
			t.due = m.now
		}
	}
	m.rateDebt = min(m.rateDebt, time.Duration(s.RateLimit.Tasks*max(s.RateLimit.Burst, 1))*modelInterval)
	m.Settings = s
	m.lineUp()
}

func (m *model) shutdown() { m.stats.State = max(m.stats.State, executor.Shutdown) }

func (m *model) shutdownNow() (returned []int) {
	m.stats.State = max(m.stats.State, executor.Stop)
	for m.queued() > 0 {
		due := m.inOrder()
		if m.Order == executor.Fair {
			due = m.queue
		}
		t := slices.Concat(due, m.delayed)[0]
		if t.Key != "" {
			t = those(m.accepted, func(other *modelTask) bool { return other.Key == t.Key && other.Stage == queued })[0]
		}
		if m.abandon(t, inspect.Shutdown); !t.Future && t.Attempts == 0 {
			returned = append(returned, t.id)
		}
	}
	for _, t := range m.accepted {
		t.interrupt("shutdown")
		t.cancelled = true
	}
	return returned
}

// sleep takes whole seconds, as do all of the model's settings.
func (m *model) sleep(d time.Duration) {
	for range d / time.Second {
		m.now += time.Second
		m.rateDebt = max(0, m.rateDebt-time.Second)
		m.settle()
	}
}

// settle does what a pool does of its own accord.
func (m *model) settle() {
	for len(m.delayed) > 0 && m.delayed[0].due <= m.now {
		m.queue, m.delayed = append(m.queue, m.delayed[0]), m.delayed[1:]
	}
	m.lineUp()
	for _, t := range m.accepted {
		if t.Stage == queued && m.QueueTimeout > 0 && m.now >= t.due+m.QueueTimeout {
			m.abandon(t, inspect.QueueTimeout)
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
	m.stats.Queued, m.stats.Delayed = m.queued(), len(m.delayed)
	if m.stats.State != executor.Running && len(m.accepted) == 0 {
		m.stats.State = executor.Terminated
	}
}

func (m *model) dispatch() {
	for _, t := range m.inOrder() {
		if !m.hasTurn(t) || !m.mayStart() {
			continue
		}
		grows := m.belowCore() || m.Growth == executor.Eager || m.retriesOverflow()
		if len(m.idle) == 0 && grows && m.stats.Workers < m.Max {
			m.hire()
		}
		if m.hasIdleWorker() {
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
		if t.joined && m.hasTurn(t) && m.mayStart() {
			m.start(t, onCaller)
			return true
		}
	}
	return false
}
