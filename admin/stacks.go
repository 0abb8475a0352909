package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// A dump of the stacks stops every goroutine in the process, so it is rationed,
// however many pages are open.
const (
	// worthAStack is the age from which a task gets one. Pools of quick tasks
	// cause no dump at all.
	worthAStack = time.Second
	// shortestRest is the least time between dumps.
	shortestRest = 5 * time.Second
	// restPerDumpTime keeps dumps under 1% of the time where they are slow.
	restPerDumpTime = 100
)

// stackCache holds the stacks of the latest dump.
type stackCache struct {
	mu          sync.Mutex
	byGoroutine map[uint64]string
	taken, next time.Time
}

// refresh takes the stacks of the tasks that are old enough, if the ration
// allows, and reports whether it did.
func (c *stackCache) refresh(tasks []inspect.Task) bool {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(task inspect.Task) bool {
		return task.Age < worthAStack || task.Goroutine == 0
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(tasks) == 0 || time.Now().Before(c.next) {
		return false
	}
	c.taken = time.Now()
	c.byGoroutine = inspect.Stacks(tasks)
	c.next = time.Now().Add(max(shortestRest, restPerDumpTime*time.Since(c.taken)))
	return true
}

// of returns the task's stack, or "" if the task began after the dump: what that
// holds for its goroutine then belongs to an earlier task.
func (c *stackCache) of(task inspect.Task) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if task.Age <= time.Since(c.taken) {
		return ""
	}
	return c.byGoroutine[task.Goroutine]
}
