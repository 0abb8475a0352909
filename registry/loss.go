package registry

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// ErrWorkLost means that a drain could not finish the pools' work in time. The
// error names each pool that lost some, with its counts and the tasks that were
// running. Stored tasks that go back to the store are not lost.
var ErrWorkLost = errors.New("the drain ran out of time and lost work")

const tasksNamedPerPool = 5

// poolLoss is what one drain has to report of one pool.
type poolLoss struct {
	stop         inspect.Loss // what stopping the pool cost
	givenUp      inspect.Loss // tasks that would have waited past the stop
	refused      uint64
	stillRunning []inspect.Task
	unreported   int // dropped tasks whose handlers have not returned
}

// reportLoss returns what was lost while d ran. If drains overlap, they all return
// the loss, and the first to end logs it.
func (d *drain) reportLoss() error {
	var summaries, unlogged, unloggedPools []string
	for _, m := range d.members {
		loss, isNews := d.lossOf(m)
		if loss.isNothing() {
			continue
		}
		summary := fmt.Sprintf("pool %q: %v", m.name, loss)
		summaries = append(summaries, summary)
		if isNews {
			unlogged, unloggedPools = append(unlogged, summary), append(unloggedPools, m.name)
		}
	}
	if len(summaries) == 0 {
		return nil
	}
	if len(unlogged) > 0 {
		d.log.write(zap.ErrorLevel, ErrWorkLost.Error(), zap.Strings("pools", unloggedPools), zap.Strings("lost", unlogged))
	}
	err := fmt.Errorf("%w: %s", ErrWorkLost, strings.Join(summaries, "; "))
	if cause := d.ctx.Err(); cause != nil {
		err = fmt.Errorf("%w (%w)", err, cause)
	}
	return err
}

// lossOf marks the pool's loss as reported. isNews is false if another drain has
// reported all of it.
func (d *drain) lossOf(m *member) (loss poolLoss, isNews bool) {
	r, before := d.registry, d.earlier[m]
	stop, activity := r.stopOf(m), m.inside.Activity()
	loss.givenUp = inspect.Loss{
		Dropped: activity.GivenUp.Dropped - before.givenUp.Dropped,
		Retries: activity.GivenUp.Retries - before.givenUp.Retries,
	}
	if stop != nil {
		loss.unreported = activity.Reporting
	}
	if stop != nil && !before.stop {
		loss.stillRunning = slices.DeleteFunc(m.inside.Details().Running, func(task inspect.Task) bool { return task.Stored })
		// A pool that need not finish was meant to drop and refuse tasks. That is part
		// of a loss only if its tasks or handlers then fail to return.
		if r.configOf(m).WaitForTasksToCompleteOnShutdown || len(loss.stillRunning)+loss.unreported > 0 {
			loss.stop, loss.refused = stop.lost, m.pool.Stats().Rejected-m.rejectedBefore
			loss.stop.Dropped += m.intendedLoss.Dropped
			loss.stop.Retries += m.intendedLoss.Retries
			if len(loss.stop.Cancelled) == 0 {
				loss.stop.Cancelled = m.intendedLoss.Cancelled
			}
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if stop != nil && !stop.reported {
		stop.reported, isNews = true, true
	}
	if now, logged := activity.GivenUp, m.givenUpReported; now.Dropped+now.Retries > logged.Dropped+logged.Retries {
		m.givenUpReported, isNews = now, true
	}
	return loss, isNews
}

// isNothing can be true for a pool that was stopped, if it finished at that very moment.
func (l poolLoss) isNothing() bool {
	return isNothing(l.stop) && isNothing(l.givenUp) && l.refused == 0 && len(l.stillRunning) == 0 && l.unreported == 0
}

func isNothing(lost inspect.Loss) bool { return lost.Dropped+lost.Retries+len(lost.Cancelled) == 0 }

func (l poolLoss) String() string {
	text := fmt.Sprintf("%d dropped", l.stop.Dropped+l.givenUp.Dropped)
	if l.givenUp.Dropped > 0 {
		text += fmt.Sprintf(" (%d that could not have started in time)", l.givenUp.Dropped)
	}
	if retries := l.stop.Retries + l.givenUp.Retries; retries > 0 {
		text += fmt.Sprintf(", %d given up while waiting to retry", retries)
	}
	text += fmt.Sprintf(", %d cancelled%s, %d refused during the drain", len(l.stop.Cancelled), nameTasks(l.stop.Cancelled), l.refused)
	if len(l.stillRunning) > 0 {
		text += fmt.Sprintf(", %d still running%s", len(l.stillRunning), nameTasks(l.stillRunning))
	}
	if l.unreported > 0 {
		text += fmt.Sprintf(", %d whose drop or error handlers have not finished", l.unreported)
	}
	return text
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
