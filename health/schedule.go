package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/observe"
)

// diagnoseSchedule gives the most urgent thing that is true of a schedule. The
// scheduler remembers enough of the past, so it needs no history.
func diagnoseSchedule(snapshot *observe.Snapshot, s *observe.Schedule) Diagnosis {
	now := snapshot.Time
	var underWay time.Duration
	if !s.UnderWaySince.IsZero() {
		underWay = now.Sub(s.UnderWaySince)
	}
	// Where every run outlasts its period, at most two periods pass between two skips.
	skipping := s.LastSkip.After(s.Since) && now.Sub(s.LastSkip) <= s.Period*5/2
	skips := fmt.Sprintf("A firing was skipped %s, which makes %s.", ago(now, s.LastSkip), counted(int(s.Skipped), "skip"))

	switch {
	case s.Config.Disabled:
		return diagnosisOf(Disabled, "The schedule is turned off, or has no job.")
	case snapshot.Draining:
		return diagnosisOf(Draining, "The service is shutting down, so the schedule no longer fires.")
	case s.Shared && storeIsDown(snapshot):
		return diagnoseStore(snapshot)
	case s.WaitingForRoom && (skipping || underWay >= time.Second):
		verdict := Waiting
		if skipping {
			verdict = Skipping
		}
		return diagnosisOf(verdict,
			sentences(fmt.Sprintf("A run has waited %s for pool %s, which is full or paused.", span(underWay), quoted(s.Config.Pool)), when(skipping, skips)),
			seeToPool(s))
	case s.LastOutcome == "succeeded" && underWay >= max(defaultStuckAfter, farBeyond*s.LastDuration, s.Period):
		return diagnosisOf(Stuck,
			sentences(fmt.Sprintf("A run has been under way for %s, where the last took %s. No other starts until it ends.", span(underWay), span(s.LastDuration)), when(skipping, skips)),
			Advice{Text: fmt.Sprintf("Look at pool %s, where the run is hung, queued or being retried.", quoted(s.Config.Pool))})
	case s.LastOutcome != "" && s.LastOutcome != "succeeded" && !s.LastSuccess.After(s.LastEnd):
		return failingSchedule(now, s, when(skipping, skips))
	case skipping:
		if wait := waitThatCausesSkips(snapshot, s); wait > 0 {
			return diagnosisOf(Skipping,
				sentences(skips, fmt.Sprintf("Runs are held up in pool %s, whose oldest task has waited %s.", quoted(s.Config.Pool), span(wait))), seeToPool(s))
		}
		return skippingSchedule(s, underWay, skips)
	}
	return diagnosisOf(OnSchedule, sentences(
		when(underWay == 0 && s.LastSuccess.IsZero(), "No run has ended yet."),
		when(!s.LastSuccess.IsZero(), fmt.Sprintf("A run last succeeded %s.", ago(now, s.LastSuccess))),
		when(underWay > 0, fmt.Sprintf("A run has been under way for %s.", span(underWay))),
		when(s.Next.After(now), fmt.Sprintf("The next is due in %s.", span(s.Next.Sub(now))))))
}

func seeToPool(s *observe.Schedule) Advice {
	return Advice{Text: fmt.Sprintf("See to pool %s, or give the schedule a pool of its own.", quoted(s.Config.Pool))}
}

// waitThatCausesSkips returns how long tasks wait in the schedule's pool, if that
// takes up much of a period and the job itself would fit. Otherwise it returns 0.
func waitThatCausesSkips(snapshot *observe.Snapshot, s *observe.Schedule) (wait time.Duration) {
	i := slices.IndexFunc(snapshot.Pools, func(p observe.Pool) bool { return p.Config.Name == s.Config.Pool })
	if i < 0 {
		return 0
	}
	pool := &snapshot.Pools[i]
	for j := range pool.Names {
		if job := &pool.Names[j]; job.Name == s.Name && job.Ran.Seconds > s.Period.Seconds()*float64(job.Ran.Count()) {
			return 0
		}
	}
	// Tasks that wait only for their keys hold up no run.
	if pool.Ready > 0 {
		wait = pool.OldestQueued
	}
	if s.Shared && pool.Backlog != nil && len(pool.Backlog.Unhandled) == 0 {
		wait = max(wait, pool.Backlog.OldestDue)
	}
	if wait < s.Period/2 {
		return 0
	}
	return wait
}

func failingSchedule(now time.Time, s *observe.Schedule, skips string) Diagnosis {
	how, advice := "failed", "Fix the cause of the error. The schedule goes on firing."
	if s.LastOutcome == "dropped" {
		how, advice = "was dropped", fmt.Sprintf("See to pool %s, which dropped the run.", quoted(s.Config.Pool))
	}
	success := "No run has succeeded yet."
	if !s.LastSuccess.IsZero() {
		success = fmt.Sprintf("A run last succeeded %s.", ago(now, s.LastSuccess))
	}
	return diagnosisOf(Failing,
		sentences(fmt.Sprintf("The last run %s %s: %s.", how, ago(now, s.LastEnd), excerpt(s.LastError)), success, skips), Advice{Text: advice})
}

func skippingSchedule(s *observe.Schedule, underWay time.Duration, skips string) Diagnosis {
	took := max(s.LastDuration, underWay)
	if took < s.Period && s.Config.Cron == "" {
		return diagnosisOf(Skipping, sentences(skips, "The run before it had not ended"+when(s.Shared, ", here or on another replica")+"."))
	}
	reason := sentences(skips, when(took > 0, fmt.Sprintf("A run takes %s%s, and must end before the next can start.", when(underWay > s.LastDuration, "at least "), span(took))))
	if s.Config.FixedRate == 0 {
		return diagnosisOf(Skipping, reason, Advice{Text: "Make the job quicker, or give cron an expression that fires less often."})
	}
	period := roundUpDuration(spare * took.Seconds())
	return diagnosisOf(Skipping, reason,
		Advice{"fixedRate", period.String(), fmt.Sprintf("Raise fixedRate to %v, or make the job quicker: a run takes %s%s.", period, span(took), withSpare)})
}
