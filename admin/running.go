package admin

import (
	"time"

	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/observe"
)

const (
	tasksPerPool = 5
	// worthAStack is the age from which a task gets one. So pools of quick tasks
	// cause no dump at all.
	worthAStack = time.Second
)

type runningTask struct {
	Name    string  `json:"name"`
	Key     string  `json:"key"`
	Worker  string  `json:"worker"`
	Seconds float64 `json:"seconds"`
	Stack   string  `json:"stack"`
	Place   string  `json:"place"`
}

func longestRunning(pool observe.Pool) []inspect.Task {
	return pool.Running[:min(len(pool.Running), tasksPerPool)]
}

func describeRunning(pool observe.Pool, stacks map[uint64]string) []runningTask {
	running := []runningTask{}
	for _, task := range longestRunning(pool) {
		stack := stacks[task.Goroutine]
		running = append(running, runningTask{
			Name: shorten(task.Name, inspect.MaxNameLength), Key: shorten(task.Key, inspect.MaxNameLength),
			Worker: task.Worker, Seconds: task.Age.Seconds(), Stack: stack, Place: thisProgram().placeIn(stack),
		})
	}
	return running
}

// reportWithStacks returns a report, and the stacks of the detailed pools' long
// tasks by goroutine.
func (h *Handler) reportWithStacks(detailed func(pool string) bool) (health.Report, map[uint64]string) {
	report := h.monitor.Report()
	if len(inspect.Stacks(longTasks(report, detailed))) == 0 {
		return report, nil
	}
	// A worker may have moved on between that report and the dump. A second report
	// lists what runs now, and Stacks leaves out the tasks that began after the dump.
	report = h.monitor.Report()
	return report, inspect.Stacks(longTasks(report, detailed))
}

func longTasks(report health.Report, detailed func(pool string) bool) (tasks []inspect.Task) {
	for _, pool := range inside.Of(report).Pools {
		for _, task := range longestRunning(pool) {
			if task.Age >= worthAStack && detailed(pool.Config.Name) {
				tasks = append(tasks, task)
			}
		}
	}
	return tasks
}
