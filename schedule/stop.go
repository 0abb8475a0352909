package schedule

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/registry"
)

// longestGrace is how long a stop waits for cancelled runs to return, and for the
// database to take the last firings.
const longestGrace = time.Second

var errStopped = fmt.Errorf("the scheduler has stopped: %w", executor.ErrShutdown)

// stopped reports whether firing has ended. It takes no lock. The registry's
// channel closes first when another part's stop hook runs before the scheduler's.
func (s *Scheduler) stopped() bool { return isClosed(s.stopping) || isClosed(s.draining) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// haltLocked ends the firing for good, and skips the runs that still wait for room.
func (s *Scheduler) haltLocked() {
	if isClosed(s.stopping) {
		return
	}
	close(s.stopping)
	for _, e := range s.entries {
		s.agenda.plan(e, time.Time{})
		s.afterUnlock(e.skips.Close)
	}
	for _, r := range s.underWay {
		s.withdrawLocked(r)
	}
	for _, stopHandling := range s.shared.handled {
		s.afterUnlock(stopHandling)
	}
}

// stop is the fx stop hook. The jobs' dependencies may stop before the drain, so
// it awaits the runs itself, and cancels those that outlast their pool's share of
// the drain's budget.
func (s *Scheduler) stop(ctx context.Context) error {
	defer s.inside.PauseBudget()
	s.mu.Lock()
	s.haltLocked()
	handled := slices.Collect(maps.Keys(s.shared.handled))
	s.unlock()
	for _, h := range handled {
		// This tells the store to stop too, so that it takes back the firings that it
		// has fetched and not started.
		s.inside.StopDeadline(ctx, h.pool)
	}

	var lost []*run
	var graceEnd time.Time
	for _, w := range s.runsToAwait(ctx) {
		if await(ctx, w.run.ended, w.deadline) {
			continue
		}
		s.cancelRun(w.run)
		lost = append(lost, w.run)
		graceEnd = deadlineWithin(ctx, longestGrace)
	}
	for _, r := range lost {
		await(ctx, r.ended, graceEnd)
	}
	s.finishOffers(ctx)
	return s.reportLoss(lost)
}

// awaited is a run under way, and until when a stop waits for it.
type awaited struct {
	run      *run
	deadline time.Time
}

// runsToAwait returns the runs under way, earliest deadline first. It cancels those
// on pools that do not finish their tasks on shutdown.
func (s *Scheduler) runsToAwait(ctx context.Context) []awaited {
	s.mu.Lock()
	runs := slices.Collect(maps.Values(s.underWay))
	for _, attempts := range s.shared.attempts {
		runs = append(runs, attempts...)
	}
	s.mu.Unlock()

	cfg, deadlines := s.inside.Config(), map[string]time.Time{}
	waits := make([]awaited, len(runs))
	for i, r := range runs {
		if _, known := deadlines[r.pool]; !known {
			deadlines[r.pool] = s.inside.StopDeadline(ctx, r.pool)
		}
		waits[i] = awaited{r, deadlines[r.pool]}
		if pool := cfg.Pools[r.pool]; !pool.WaitForTasksToCompleteOnShutdown {
			s.log.Warn("scheduled run cancelled, as waitForTasksToCompleteOnShutdown is false",
				zap.String("schedule", r.entry.name), zap.String("pool", r.pool))
			s.cancelRun(r)
			waits[i].deadline = deadlineWithin(ctx, pool.AwaitTermination)
		} else if handle := s.handleOf(r); handle != nil {
			handle.GiveUpAfter(waits[i].deadline) // the drain reports a retry that this gives up
		}
	}
	slices.SortFunc(waits, func(a, b awaited) int {
		return cmp.Or(a.deadline.Compare(b.deadline), strings.Compare(a.run.entry.name, b.run.entry.name))
	})
	return waits
}

func (s *Scheduler) handleOf(r *run) inspect.Handle {
	s.mu.Lock()
	defer s.mu.Unlock()
	return r.handle
}

func (s *Scheduler) cancelRun(r *run) {
	s.mu.Lock()
	cancel := r.cancel
	s.mu.Unlock()
	if cancel != nil {
		cancel(errStopped)
	}
}

// reportLoss leaves out stored firings, which go back to the store.
func (s *Scheduler) reportLoss(cancelled []*run) error {
	var names []string
	for _, r := range cancelled {
		if !r.stored {
			names = append(names, fmt.Sprintf("schedule %q on pool %q", r.entry.name, r.pool))
		}
	}
	if len(names) == 0 {
		return nil
	}
	s.log.Error(registry.ErrWorkLost.Error(), zap.Int("count", len(names)), zap.String("cancelled", listSome(names)))
	return fmt.Errorf("%w: cancelled the run of %s", registry.ErrWorkLost, listSome(names))
}

// deadlineWithin returns the end of a wait that leaves at least half of ctx's
// remaining time to whatever stops next.
func deadlineWithin(ctx context.Context, wait time.Duration) time.Time {
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	return time.Now().Add(wait)
}

// await reports whether done closed before the deadline and the end of ctx.
func await(ctx context.Context, done <-chan struct{}, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
	return isClosed(done)
}
