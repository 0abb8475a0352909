package schedule

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/cron"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/internal/throttle"
)

// entry is one schedule. Scheduler.mu guards its fields.
type entry struct {
	name  string
	task  executor.Task // nil for a configured schedule without a job
	added bool          // it came from Add, so reloads leave it alone
	// obstacle is why the configured schedule cannot fire, as last logged.
	obstacle string
	// runAtStart means that RunNow was called before the scheduler had started.
	runAtStart bool
	timing

	next     time.Time // zero unless the entry is in the agenda
	position int       // its index in the agenda's heap

	// For a schedule on the wall clock only.
	plannedFrom time.Time     // next is the first firing after this time
	lastGap     time.Duration // between the last two firings
	fired       firedSpans

	// For a shared schedule only.
	offers       [offerKinds]*offer // what is on its way to the store
	storeFailing bool               // a failure to store was logged, and nothing has been stored since

	figures observe.Schedule // the counters and times that Describe reports
	skips   *throttle.Throttle[skip]
}

// skip is a firing that led to no run.
type skip struct {
	pool string
	due  time.Time
	why  error
}

func (s *Scheduler) newEntry(name string, task executor.Task) *entry {
	warn := func(count int, latest skip) {
		s.log.Warn("schedule skipped a firing", zap.String("schedule", name), zap.String("pool", latest.pool),
			zap.Int("count", count), zap.Time("due", latest.due), zap.NamedError("reason", latest.why))
	}
	return &entry{name: name, task: task, skips: throttle.New(warn)}
}

// skipLocked counts and warns of firings that lead to no run. due is the last of them.
func (s *Scheduler) skipLocked(e *entry, count int, due time.Time, why error) {
	e.figures.Skipped += uint64(count)
	e.figures.LastSkip = s.agenda.now().wall
	skipped := skip{e.when.Pool, due, why}
	if s.stopped() || s.entries[e.name] != e {
		// No later warning will come, so this one must not be held back.
		s.afterUnlock(func() { e.skips.Add(count, skipped); e.skips.Close() })
		return
	}
	s.afterUnlock(func() { e.skips.Add(count, skipped) })
}

// The outcomes, as observe.Schedule spells them.
const (
	succeeded = "succeeded"
	failed    = "failed"
	dropped   = "dropped"
)

// record counts a run that has ended.
func (e *entry) record(outcome, errorText string, due, end time.Time) {
	f := &e.figures
	f.LastOutcome, f.LastError = outcome, errorText
	f.LastEnd, f.LastDuration = end, max(0, end.Sub(due))
	switch outcome {
	case succeeded:
		f.Succeeded++
		f.LastSuccess = end
	case failed:
		f.Failed++
	case dropped:
		f.Dropped++
	}
}

// textOf calls the Error method, which is the user's code, so no lock may be held.
// Package fmt survives a panic in that method.
func textOf(err error) string {
	if err == nil {
		return ""
	}
	text := fmt.Sprint(err)
	if len(text) > inspect.MaxErrorLength {
		return strings.ToValidUTF8(text[:inspect.MaxErrorLength], "") + "…"
	}
	return text
}

// isOff also covers Spring's cron of "-" in a schedule that was built in code.
func isOff(when config.Schedule) bool { return when.Disabled || when.Cron == cron.Off }

// onPool fills in what a schedule that was built in code may leave implied.
func onPool(when config.Schedule, pool string) config.Schedule {
	when.Pool, when.Disabled, when.Zone = pool, isOff(when), cmp.Or(when.Zone, cron.ZoneOf(when.Cron))
	return when
}
