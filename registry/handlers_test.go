package registry_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

// deadLetters returns a pool named email with that many tasks queued behind a hung
// one, and counts the calls of a drop handler that takes each.
func deadLetters(t *testing.T, settings string, queued int, each time.Duration) (fixture, *atomic.Int64) {
	t.Helper()
	var saved atomic.Int64
	save := func(context.Context, executor.TaskInfo, error) {
		select {
		case <-time.After(each):
			saved.Add(1)
		case <-t.Context().Done():
		}
	}
	f := newFixture(t, "email: {core: 1, "+settings+"}", registry.WithPoolOptions(executor.WithDropHandler(save)))
	f.run("email", work(time.Hour))
	for range queued {
		f.run("email", nothing)
	}
	synctest.Wait()
	return f, &saved
}

func TestDropHandlersGetHalfTheTimeLeftOrAwaitTermination(t *testing.T) {
	const each = 10 * time.Millisecond
	for name, c := range map[string]struct {
		settings      string
		queued        int
		timeout, want time.Duration
		unfinished    int
	}{
		"they fit the deadline":      {"awaitTermination: 10s", 400, 27500 * time.Millisecond, 14 * time.Second, 0},
		"half the time left":         {"awaitTermination: 10s", 1000, 20010 * time.Millisecond, 15005 * time.Millisecond, 500},
		"they fit awaitTermination":  {"awaitTermination: 10s", 400, 0, 14 * time.Second, 0},
		"awaitTermination once more": {"awaitTermination: 2005ms", 1000, 0, 4010 * time.Millisecond, 800},
		"a second at least":          {"awaitTermination: 0", 50, 0, 500 * time.Millisecond, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, saved := deadLetters(t, c.settings, c.queued, each)
				drain := f.Drain
				if c.timeout > 0 {
					drain = within(c.timeout, drain)
				}
				want := fmt.Sprintf(`%v: pool "email": %d dropped, 1 cancelled (a task on email-1), 0 refused during the drain`,
					registry.ErrWorkLost, c.queued)
				if c.unfinished > 0 {
					want += fmt.Sprintf(", %d whose drop or error handlers have not finished", c.unfinished)
				}
				testkit.Equal(t, "error", fmt.Sprint(takes(t, c.want, drain)), want)
				testkit.Equal(t, "saved", int(saved.Load()), c.queued-c.unfinished)
			})
		})
	}
}

func TestNilMeansThatEveryDropHandlerHasReturned(t *testing.T) {
	const settings = "waitForTasksToCompleteOnShutdown: false, awaitTermination: 100ms"
	synctest.Test(t, func(t *testing.T) {
		f, saved := deadLetters(t, settings, 1000, 5*time.Millisecond)
		testkit.NoError(t, takes(t, 5*time.Second, within(15*time.Second, f.Shutdown)))
		testkit.Equal(t, "saved", saved.Load(), 1000)
	})
	synctest.Test(t, func(t *testing.T) {
		f, saved := deadLetters(t, settings, 1000, 7*time.Millisecond)
		err := takes(t, 1100*time.Millisecond, f.Shutdown)
		testkit.Equal(t, "is ErrWorkLost", errors.Is(err, registry.ErrWorkLost), true)
		testkit.Mentions(t, err, "1000 dropped, 1 cancelled", "843 whose drop or error handlers have not finished")

		testkit.Mentions(t, takes(t, 0, f.Shutdown), "0 dropped", "843 whose drop or error handlers")
		testkit.NoError(t, takes(t, 5900*time.Millisecond, within(time.Minute, f.Shutdown)))
		testkit.Equal(t, "saved", saved.Load(), 1000)
		f.loggedOnce(zap.ErrorLevel, "lost work")
	})
}

func TestTaskThatIgnoresCancellationDoesNotGetTheHandlersTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(context.Context, executor.TaskInfo, error) { time.Sleep(2 * time.Second) }
		f := newFixture(t, "email: {core: 1, awaitTermination: 10s}", registry.WithPoolOptions(executor.WithDropHandler(slow)))
		f.run("email", deaf(t))
		f.run("email", nothing)
		testkit.Mentions(t, takes(t, 12*time.Second, f.Shutdown), "1 dropped", "1 still running")
	})
}

func TestShutdownNowSpendsItsTimeOnTheHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, saved := deadLetters(t, "awaitTermination: 1m", 99, 10*time.Millisecond)
		testkit.Mentions(t, takes(t, 990*time.Millisecond, within(2*time.Second, inside.Of(f.Registry).ShutdownNow)), "99 dropped")
		testkit.Equal(t, "saved", saved.Load(), 99)
	})
}
