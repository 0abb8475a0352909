package executor

import (
	"testing"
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
