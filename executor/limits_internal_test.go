package executor

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// A bubble's timers are never late, so this drives the limiter by hand.
func TestALateAlarmDoesNotLowerTheRate(t *testing.T) {
	for lateness, want := range map[time.Duration]int{0: 10_000, 300 * time.Microsecond: 10_000, 20 * time.Millisecond: 10_000, time.Second: 910} {
		var l rateLimiter
		l.setRate(Rate{Tasks: 1000, Per: time.Second}, 1)
		starts := 0
		for now := instant(1); now <= instant(10*time.Second); now = l.await(true, now).Add(lateness) {
			for ; l.allows(now); starts++ {
				l.spend(now)
			}
		}
		if starts > want || starts < want-25 {
			t.Errorf("with alarms %v late, %d tasks started in 10 s, want about %d", lateness, starts, want)
		}
	}
}

func TestLiftingOneHoldLeavesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const another = pausedForAll
		p, err := New(Settings{Max: 1, QueueCapacity: 1})
		if err != nil {
			t.Fatal(err)
		}
		defer p.ShutdownNow()
		p.Pause()
		if err := p.Execute(t.Context(), func(context.Context) error { return nil }); err != nil {
			t.Fatal(err)
		}
		for i, step := range []struct {
			reason       holds
			held, paused bool
			queued       int
		}{{another, true, true, 1}, {paused, false, false, 1}, {paused, true, true, 1}, {another, false, true, 1}, {paused, false, false, 0}} {
			p.setHold(step.reason, step.held)
			synctest.Wait()
			if s := p.Stats(); s.Paused != step.paused || s.Queued != step.queued {
				t.Errorf("after step %d: got %+v, want %+v", i, s, step)
			}
		}
	})
}
