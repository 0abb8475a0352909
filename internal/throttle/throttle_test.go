package throttle_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/internal/throttle"
)

// recorded returns a Throttle, and a check of what it has reported since the last check.
func recorded(t *testing.T) (events *throttle.Throttle[string], expect func(want ...string)) {
	reports := make(chan string, 100)
	events = throttle.New(func(count int, latest string) { reports <- fmt.Sprint(count, " ", latest) })
	return events, func(want ...string) {
		t.Helper()
		synctest.Wait()
		var got []string
		for len(reports) > 0 {
			got = append(got, <-reports)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got reports %q, want %q", got, want)
		}
	}
}

func TestReportsTheFirstAtOnceAndTheRestAfterTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, expect := recorded(t)
		events.Add(1, "a")
		expect("1 a")
		time.Sleep(time.Second)
		events.Add(2, "b")
		events.Add(3, "c")
		time.Sleep(throttle.Interval - time.Second - 1)
		expect()
		time.Sleep(time.Nanosecond)
		expect("5 c")

		time.Sleep(throttle.Interval)
		expect()
		events.Add(1, "after a lull")
		expect("1 after a lull")
	})
}

func TestCloseReportsWhatIsHeldBackAndGivesUpTimers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, expect := recorded(t)
		events.Add(1, "a")
		events.Add(1, "b")
		events.Close()
		events.Close()
		expect("1 a", "1 b")

		events.Add(1, "c")
		time.Sleep(2 * throttle.Interval)
		expect()
		events.Add(1, "d")
		expect("2 d")
	})
}

func TestAReportMayAddEvents(t *testing.T) {
	var events *throttle.Throttle[bool]
	total := 0
	events = throttle.New(func(count int, again bool) {
		if total += count; again {
			events.Add(1, false)
		}
	})
	events.Add(1, true)
	events.Close()
	if total != 2 {
		t.Errorf("%d events were reported, want 2", total)
	}
}

func TestTimeJumpingBackDoesNotSilenceIt(t *testing.T) {
	total := 0
	events := throttle.New(func(count int, _ string) { total += count })
	events.Add(1, "on the real clock")
	synctest.Test(t, func(*testing.T) { events.Add(1, "in the year 2000") })
	if total != 2 {
		t.Errorf("%d events were reported, want 2", total)
	}
}
