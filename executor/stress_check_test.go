package executor_test

import (
	"context"
	"errors"
	"strings"

	"github.com/poolhouse/poolhouse/executor"
)

// roots yields the tasks that the submitters submitted.
func (r *stressRound) roots(yield func(*stressTask) bool) {
	for _, script := range r.scripts {
		for i := range script {
			if script[i].submitted && !yield(&script[i]) {
				return
			}
		}
	}
}

// check compares what became of each task with the promise, and the sums with the pool's.
func (r *stressRound) check(totals *stressTotals) {
	want := r.before
	var anonymousDrops, executeDrops, failures, retried uint64
	checkTask := func(task *stressTask) {
		runs, drops := min(task.runs, 1), task.drops
		retried += uint64(max(0, task.runs-task.snoozed-1))
		if task.refusal != nil {
			want.Rejected++
			expected := errors.Is(task.refusal, executor.ErrRejected) ||
				errors.Is(task.refusal, executor.ErrShutdown) && r.closer != nil ||
				errors.Is(task.refusal, context.DeadlineExceeded) && (task.use == executeImpatiently || task.number == 0) ||
				errors.Is(task.refusal, context.Canceled) && task.number == 0 // a child's wait ends with its parent's context
			if !expected || runs+drops > 0 {
				r.t.Errorf("a task refused with %q ran %d times and was dropped %d times", task.refusal, runs, drops)
			}
			return
		}
		want.Accepted++
		if task.use == executeBare && runs == 0 {
			anonymousDrops++
			drops++
		}
		if runs+drops != 1 {
			r.t.Errorf("an accepted task ran %d times and was dropped %d times", runs, drops)
		}
		switch {
		case runs == 0:
			want.Dropped++
			if !task.awaited() {
				executeDrops++
			}
		case task.lastEnding == succeeds:
			want.Succeeded++
		default:
			want.Failed++
			if task.lastEnding == panics {
				want.Panicked++
			}
			if task.lastEnding != returnsError && task.lastEnding != snoozes || !task.awaited() {
				failures++
			}
		}
		r.checkResult(task, totals)
	}
	for task := range r.roots {
		checkTask(task)
		if task.child != nil && task.child.submitted {
			checkTask(task.child)
		}
	}

	got := r.pool.Stats()
	want.LargestWorkers, want.CallerRan, want.Limit, want.BreakerOpen = got.LargestWorkers, got.CallerRan, got.Limit, got.BreakerOpen
	// A retry that is cancelled on its way to a worker has been counted already.
	want.Retried = max(want.Retried+retried, got.Retried)
	if !r.veteran {
		want.State = executor.Terminated
	}
	equal(r.t, "the final stats", got, want)
	equal(r.t, "reported drops of bare tasks", r.anonymousDrops.Load(), anonymousDrops)
	equal(r.t, "calls of the error handler", r.failures.Load(), failures)
	if returned := r.returned.Load(); returned > executeDrops {
		r.t.Errorf("ShutdownNow returned %d tasks, but only %d did not run", returned, executeDrops)
	}

	r.pool.round.Store(nil)
	totals.rounds++
	totals.accepted += got.Accepted - r.before.Accepted
	if r.flood {
		totals.inFloods += got.Accepted - r.before.Accepted
	}
	totals.ran += got.Succeeded + got.Failed - r.before.Succeeded - r.before.Failed
	totals.dropped += got.Dropped - r.before.Dropped
	totals.refused += got.Rejected - r.before.Rejected
	totals.panicked += got.Panicked - r.before.Panicked
	totals.retried += retried
	totals.callerRan += got.CallerRan - r.before.CallerRan
}

func (r *stressRound) checkResult(task *stressTask, totals *stressTotals) {
	value, err := task.number, task.groupErr
	if task.future != nil {
		value, err = task.future.Get(endedContext())
	} else if task.use != submitInGroup {
		return
	}
	if err != nil && strings.Contains(err.Error(), "given up") {
		totals.givenUp++
	}
	if task.runs == 0 {
		if !errors.Is(err, executor.ErrDropped) {
			r.t.Errorf("the future of a task that never ran has %v", err)
		}
	} else if endingOf(err) != task.lastEnding || errors.Is(err, executor.ErrDropped) || err == nil && value != task.number {
		r.t.Errorf("the future of task %d, which %v, has %d, %v", task.number, task.lastEnding, value, err)
	}
}
