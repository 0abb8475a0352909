package admin

import (
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

const tasksPerPool = 5

// status is the JSON document. Its fields are public API: docs/operations.md
// lists them.
type status struct {
	Time  time.Time    `json:"time"`
	Pools []poolStatus `json:"pools"`
}

type poolStatus struct {
	Name  string `json:"name"`
	State string `json:"state"`

	Core              int     `json:"core"`
	Max               *int    `json:"max"`
	QueueCapacity     *int    `json:"queueCapacity"`
	Policy            string  `json:"policy"`
	Growth            string  `json:"growth"`
	StuckAfterSeconds float64 `json:"stuckAfterSeconds"`

	Workers        int `json:"workers"`
	LargestWorkers int `json:"largestWorkers"`
	Active         int `json:"active"`
	Queued         int `json:"queued"`
	Blocked        int `json:"blocked"`

	Accepted  uint64            `json:"accepted"`
	Rejected  uint64            `json:"rejected"`
	Succeeded uint64            `json:"succeeded"`
	Failed    uint64            `json:"failed"`
	Panicked  uint64            `json:"panicked"`
	CallerRan uint64            `json:"callerRan"`
	Dropped   uint64            `json:"dropped"`
	DroppedBy map[string]uint64 `json:"droppedBy"`

	Waited  timeSpent    `json:"waited"`
	Ran     timeSpent    `json:"ran"`
	Running []taskStatus `json:"running"`
}

type timeSpent struct {
	Count   uint64  `json:"count"`
	Seconds float64 `json:"seconds"`
}

type taskStatus struct {
	Name    string  `json:"name"`
	Key     string  `json:"key"`
	Worker  string  `json:"worker"`
	Seconds float64 `json:"seconds"`
	Stack   string  `json:"stack"`
}

func (h *Handler) status() status {
	s, listed := h.read()
	if h.stacks.refresh(listed) {
		s, _ = h.read() // again, since a worker may have moved on before the dump
	}
	return s
}

// read also returns the running tasks that the status lists.
func (h *Handler) read() (s status, listed []inspect.Task) {
	s.Time = time.Now().UTC()
	for _, name := range h.pools.Names() {
		pool, err := h.pools.Get(name)
		if err != nil {
			continue // a registry never loses a pool
		}
		details := inspect.Of(pool).Details()
		details.Running = details.Running[:min(len(details.Running), tasksPerPool)]
		listed = append(listed, details.Running...)
		s.Pools = append(s.Pools, h.describe(pool.Settings(), pool.Stats(), details))
	}
	return s, listed
}

func (h *Handler) describe(settings executor.Settings, stats executor.Stats, details inspect.Details) poolStatus {
	droppedBy := map[string]uint64{}
	for reason := range inspect.DropReasons {
		droppedBy[reason.String()] = details.Dropped[reason]
	}
	running := make([]taskStatus, len(details.Running))
	for i, task := range details.Running {
		running[i] = taskStatus{Name: task.Name, Key: task.Key, Worker: task.Worker, Seconds: task.Age.Seconds(), Stack: h.stacks.of(task)}
	}
	return poolStatus{
		Name:  settings.Name,
		State: stats.State.String(),

		Core:              settings.Core,
		Max:               nilIfUnbounded(settings.Max),
		QueueCapacity:     nilIfUnbounded(settings.QueueCapacity),
		Policy:            settings.Policy.String(),
		Growth:            settings.Growth.String(),
		StuckAfterSeconds: details.StuckAfter.Seconds(),

		Workers:        stats.Workers,
		LargestWorkers: stats.LargestWorkers,
		Active:         stats.Active,
		Queued:         stats.Queued,
		Blocked:        details.Blocked,

		Accepted:  stats.Accepted,
		Rejected:  stats.Rejected,
		Succeeded: stats.Succeeded,
		Failed:    stats.Failed,
		Panicked:  stats.Panicked,
		CallerRan: stats.CallerRan,
		Dropped:   stats.Dropped,
		DroppedBy: droppedBy,

		Waited:  timeSpent{details.Waited.Count(), details.Waited.Seconds},
		Ran:     timeSpent{details.Ran.Count(), details.Ran.Seconds},
		Running: running,
	}
}

// nilIfUnbounded gives JSON's null, since many readers cannot hold Unbounded exactly.
func nilIfUnbounded(setting int) *int {
	if setting == executor.Unbounded {
		return nil
	}
	return &setting
}
