package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

const (
	// defaultStuckAfter is the least age of a stuck task in a pool without stuckAfter.
	defaultStuckAfter = time.Minute
	// A task is far beyond its usual time at farBeyond times that. All workers must
	// be so for hangAfter before the pool counts as stuck.
	farBeyond = 10
	hangAfter = 10 * time.Second
)

func (e *exam) stuck() *finding {
	if e.stalledFor(hangAfter, farBeyond) {
		oldest := e.Running[0]
		return hindrance(Stuck, sentences(
			fmt.Sprintf("Every worker has run far beyond the usual time: %s has run for %s, where such tasks take up to %s.",
				label(oldest), span(oldest.Age), span(e.usualTime(oldest))),
			e.heldUp()), e.stuckAdvice(oldest))
	}
	for _, task := range e.Running {
		if task.Age < e.StuckAfter || e.StuckAfter == 0 && task.Age < defaultStuckAfter {
			break // the rest are younger
		}
		usual := e.usualTime(task)
		reason := fmt.Sprintf("%s has run for %s", capital(label(task)), span(task.Age))
		switch {
		case e.StuckAfter > 0:
			return hindrance(Stuck, sentences(fmt.Sprintf("%s, and stuckAfter is %s.", reason, span(e.StuckAfter)), e.heldUp()), e.stuckAdvice(task))
		case usual == 0:
			return hindrance(Stuck, sentences(reason+".", e.heldUp(), "If that is usual for it, set stuckAfter above its run time."))
		case task.Age >= 2*usual:
			return hindrance(Stuck, sentences(fmt.Sprintf("%s, where such tasks take up to %s.", reason, span(usual)), e.heldUp()), e.stuckAdvice(task))
		}
	}
	return nil
}

// stalledFor reports whether all workers are busy, no attempt has ended for that
// long, and most of the running ones are both that old and at that many times their usual time.
func (e *exam) stalledFor(least time.Duration, times int) bool {
	running := len(e.Running)
	// A lone slow task holds nothing up in a pool that can start more workers.
	canStartMore := running < e.Stats.Limit && e.due() == 0 && running < max(e.Config.Core, 2)
	if running == 0 || running < e.Stats.Workers || canStartMore || e.all.Last(least).Counts().Ended > 0 {
		return false
	}
	overdue := 0
	for _, task := range e.Running {
		if task.Age < least {
			break
		}
		if usual := e.usualTime(task); usual > 0 && task.Age >= time.Duration(times)*usual {
			overdue++
		}
	}
	return 2*overdue > running
}

// usualTime is a time within which 99 in 100 tasks like this one have ended, or 0
// if none has. Tasks of the same name are the best guide, and otherwise the pool's.
func (e *exam) usualTime(task inspect.Task) time.Duration {
	i, found := slices.BinarySearchFunc(e.Names, task.Name, func(stats inspect.NameStats, name string) int {
		return strings.Compare(stats.Name, name)
	})
	if found && e.Names[i].Ran.Count() > 0 {
		return slowEnd(&e.Names[i].Ran)
	}
	return slowEnd(&e.Ran)
}

// slowEnd is the upper bound of the bucket that holds the 99th percentile, or 0.
func slowEnd(h *inspect.Histogram) time.Duration {
	total := h.Count()
	if total == 0 {
		return 0
	}
	var below uint64
	for i, bound := range inspect.Bounds {
		if below += h.Counts[i]; 100*below >= 99*total {
			return bound
		}
	}
	// The last bucket has no bound, but its mean is at most this.
	return time.Duration(h.Seconds / float64(total-below) * float64(time.Second))
}

func (e *exam) heldUp() string {
	return sentences(when(e.due() > 0, fmt.Sprintf("The queue holds %s.", tasks(e.due()))), e.alsoRefusing())
}

func (e *exam) stuckAdvice(task inspect.Task) Advice {
	next := "A taskTimeout would end later tasks that heed their context."
	if timeout := e.Config.ForTask(task.Name).TaskTimeout; timeout > 0 {
		next = when(task.Age > timeout,
			fmt.Sprintf("The taskTimeout of %s has passed, so the task does not heed its context.", span(timeout)))
	}
	return Advice{Text: sentences("Read the task's stack on the status page to see what it waits for. More workers would only wait too.", next)}
}
