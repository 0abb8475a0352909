package inspect_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

func TestHistogramBoundsAreInclusive(t *testing.T) {
	for bucket, bound := range inspect.Bounds {
		var h inspect.Histogram
		h.Add(bound)
		h.Add(bound + 1)
		if h.Counts[bucket] != 1 || h.Counts[bucket+1] != 1 || h.Count() != 2 {
			t.Errorf("%v and just above it gave %v", bound, h.Counts)
		}
	}
}

func TestHistogramSumsBeyondADurationsRange(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	var h inspect.Histogram
	for range 4 {
		h.Add(century)
	}
	if want := 4 * century.Seconds(); h.Seconds != want {
		t.Errorf("the sum is %v, want %v", h.Seconds, want)
	}
}

func TestATaskIsDescribedByWhatIsKnownOfIt(t *testing.T) {
	for want, task := range map[string]inspect.Task{
		`"receipt" on email-3`: {Name: "receipt", Worker: "email-3"},
		"a task on its caller": {},
	} {
		if got := task.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Dashboards and alerts match on these labels.
func TestDropReasonsKeepTheirSpelling(t *testing.T) {
	var got []string
	for reason := range inspect.DropReasons {
		got = append(got, reason.String())
	}
	if want := []string{"discarded", "evicted", "cancelled", "queue_timeout", "shutdown"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func waitDeepDown(depth int, release <-chan struct{}) {
	if depth > 0 {
		waitDeepDown(depth-1, release)
	}
	<-release
}

func TestStacksReturnsThoseAskedForHoweverLargeTheDump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ids, release := make(chan uint64), make(chan struct{})
		defer close(release)
		tasks := []inspect.Task{{Name: "its goroutine is unknown"}}
		for range 20 {
			go func() {
				ids <- inspect.Goroutine()
				waitDeepDown(90, release) // several times the size that the dump starts with
			}()
			tasks = append(tasks, inspect.Task{Goroutine: <-ids})
		}
		synctest.Wait()

		stacks := inspect.Stacks(tasks)
		if len(stacks) != 20 {
			t.Fatalf("got %d stacks, want 20", len(stacks))
		}
		for id, stack := range stacks {
			if !strings.Contains(stack, "waitDeepDown") || !strings.Contains(stack, "created by") {
				t.Errorf("goroutine %d has the stack %s", id, stack)
			}
		}
	})
}
