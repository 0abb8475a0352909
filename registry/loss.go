package registry

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// ErrWorkLost means that a drain ran out of time and stopped pools that had
// work. The error names each, with its counts and the tasks that were running.
var ErrWorkLost = errors.New("the drain ran out of time and lost work")

const tasksNamedPerPool = 5

// loss is what stopping a pool cost.
type loss struct {
	stoppedAt time.Time
	dropped   int
	cancelled []inspect.Task
	logged    bool
}

// report returns what was lost while d ran. Of drains that overlap, all return
// a loss and the first logs it.
func (d *drain) report() error {
	d.registry.mu.Lock()
	defer d.registry.mu.Unlock()
	var summaries, unlogged, unloggedPools []string
	for _, m := range d.members {
		summary := m.summarizeLossLocked()
		if summary == "" {
			continue
		}
		summaries = append(summaries, summary)
		if !m.loss.logged {
			m.loss.logged = true
			unlogged, unloggedPools = append(unlogged, summary), append(unloggedPools, m.name)
		}
	}
	if len(summaries) == 0 {
		return nil
	}
	if len(unlogged) > 0 {
		d.registry.log.Error(ErrWorkLost.Error(), zap.Strings("pools", unloggedPools), zap.Strings("lost", unlogged))
	}
	err := fmt.Errorf("%w: %s", ErrWorkLost, strings.Join(summaries, "; "))
	if cause := d.ctx.Err(); cause != nil {
		err = fmt.Errorf("%w (%w)", err, cause)
	}
	return err
}

// summarizeLossLocked returns "" if the pool lost nothing to a deadline.
func (m *member) summarizeLossLocked() string {
	if m.loss == nil {
		return ""
	}
	stats := m.pool.Stats()
	refused := stats.Rejected - m.rejectedBefore
	if !m.config.WaitForTasksToCompleteOnShutdown && stats.Active == 0 {
		return "" // it was meant to be stopped, and has
	}
	if m.loss.dropped == 0 && len(m.loss.cancelled) == 0 && refused == 0 {
		return "" // it finished just as it was stopped
	}
	summary := fmt.Sprintf("pool %q: %d dropped, %d cancelled%s, %d refused during the drain",
		m.name, m.loss.dropped, len(m.loss.cancelled), nameTasks(m.loss.cancelled), refused)
	if running := m.inside.Details().Running; len(running) > 0 {
		summary += fmt.Sprintf(", %d still running%s", len(running), nameTasks(running))
	}
	return summary
}

func nameTasks(tasks []inspect.Task) string {
	if len(tasks) == 0 {
		return ""
	}
	var names []string
	for _, task := range tasks[:min(len(tasks), tasksNamedPerPool)] {
		names = append(names, task.String())
	}
	if more := len(tasks) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return " (" + strings.Join(names, ", ") + ")"
}
