package registry_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

func TestShutdownKeepsPoolsOpenForFollowUps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "audit: {core: 1}, email: {core: 4}, push: {core: 1}")
		var arrived atomic.Int64
		var hop func(route ...string) executor.Task
		hop = func(route ...string) executor.Task {
			return func(context.Context) error {
				time.Sleep(time.Millisecond)
				if len(route) == 0 {
					arrived.Add(1)
					return nil
				}
				return f.submit(route[0], hop(route[1:]...))
			}
		}
		for range 200 {
			f.run("email", hop("audit", "push", "email"))
		}

		testkit.NoError(t, f.Shutdown(t.Context()))
		testkit.Equal(t, "tasks that made every hop", arrived.Load(), 200)
		testkit.Equal(t, "log lines", testkit.BesidesDrain(f.logs).Len(), 0)
		for _, name := range f.Names() {
			testkit.Equal(t, name, f.pool(name).Stats().State, executor.Terminated)
		}
	})
}

func TestDrainLeavesPoolsOpenAndWarnsOfLateTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1}")
		f.run("email", work(3*time.Second))
		testkit.NoError(t, takes(t, 3*time.Second, f.Drain))
		testkit.Equal(t, "log lines", testkit.BesidesDrain(f.logs).Len(), 0)

		f.run("email", work(time.Second))
		f.run("email", work(time.Second))
		testkit.Equal(t, "pool", f.loggedOnce(zap.WarnLevel, "lifecycle.DrainBefore")["pool"], "email")
		testkit.NoError(t, takes(t, 2*time.Second, f.Shutdown))
	})
}

func TestDrainClosesStopping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "poller: {core: 1}")
		f.run("poller", func(ctx context.Context) error {
			<-executor.Stopping(ctx)
			return ctx.Err()
		})
		testkit.NoError(t, takes(t, 0, f.Drain))
		testkit.Equal(t, "succeeded", f.pool("poller").Stats().Succeeded, 1)
	})
}

func TestLaterDrainsShareTheFirstOnesBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 20s}, audit: {core: 1, awaitTermination: 8s}")
		time.Sleep(time.Hour) // the budget does not count from New
		testkit.NoError(t, f.Drain(t.Context()))
		time.Sleep(15 * time.Second)
		f.run("audit", work(time.Hour))
		testkit.Mentions(t, takes(t, 5*time.Second, f.Shutdown), `pool "audit"`)
	})
}

func TestBudgetEndsATaskThatResubmitsItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 20s}, loop: {core: 1, awaitTermination: 5s}")
		var again executor.Task
		again = func(ctx context.Context) error {
			_ = work(3 * time.Second)(ctx)
			return f.submit("loop", again)
		}
		f.run("loop", again)
		testkit.Mentions(t, takes(t, 20*time.Second, f.Drain), `pool "loop": 0 dropped, 1 cancelled`, "1 refused")
	})
}

func TestDeadlineLeavesAFifthOfTheTime(t *testing.T) {
	for name, c := range map[string]struct {
		timeout, want time.Duration
		deaf          bool
		warnings      int
	}{
		"budget fits":                 {timeout: 25 * time.Second, want: 20 * time.Second},
		"budget is cut":               {timeout: 15 * time.Second, want: 12 * time.Second, warnings: 1},
		"grace is a second":           {timeout: 15 * time.Second, deaf: true, want: 13 * time.Second, warnings: 1},
		"grace is half the time left": {timeout: 5 * time.Second, deaf: true, want: 4500 * time.Millisecond, warnings: 1},
		"deadline has passed":         {timeout: -time.Second, deaf: true, want: 0, warnings: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, "email: {core: 1, awaitTermination: 20s}")
				task := work(time.Hour)
				if c.deaf {
					task = deaf(t)
				}
				f.run("email", task)
				testkit.Mentions(t, takes(t, c.want, within(c.timeout, f.Shutdown)), `pool "email"`)
				testkit.Equal(t, "warnings of the cut", len(f.logged("lifecycle.StopTimeout")), c.warnings)
			})
		})
	}
}

func TestCutOfIdlePoolsIsNotWarnedOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 20s}, push: {core: 1, awaitTermination: 2s}")
		testkit.NoError(t, within(15*time.Second, f.Shutdown)(t.Context()))
		testkit.Equal(t, "warnings of the cut", len(f.logged("lifecycle.StopTimeout")), 0)
	})
}

func TestPoolIsStoppedByItsOwnClockWhileOthersGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 20s}, push: {core: 1, awaitTermination: 2s}")
		var cancelledAt time.Time
		var cause error
		f.run("push", func(ctx context.Context) error {
			<-ctx.Done()
			cancelledAt, cause = time.Now(), context.Cause(ctx)
			return nil
		})
		time.Sleep(time.Minute) // the clock starts with the drain, not with the task
		f.run("email", work(10*time.Second))

		began := time.Now()
		testkit.Mentions(t, takes(t, 10*time.Second, f.Drain), `pool "push"`)
		testkit.Equal(t, "cancelled after", cancelledAt.Sub(began), 2*time.Second)
		testkit.Equal(t, "the cause is ErrShutdown", errors.Is(cause, executor.ErrShutdown), true)
		testkit.Equal(t, "email", f.pool("email").Stats().State, executor.Running)
	})
}

func TestShortPoolServesALongOnesFollowUps(t *testing.T) {
	for name, gap := range map[string]time.Duration{"idle in between": 3 * time.Second, "never idle": time.Second} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, "email: {core: 1, awaitTermination: 20s}, audit: {core: 2, awaitTermination: 2s}")
				for range 5 {
					f.run("email", func(context.Context) error {
						time.Sleep(gap)
						return f.submit("audit", work(1500*time.Millisecond))
					})
				}
				testkit.NoError(t, takes(t, 5*gap+1500*time.Millisecond, f.Shutdown))
				testkit.Equal(t, "audit records", f.pool("audit").Stats().Succeeded, 5)
			})
		})
	}
}

func TestZeroAwaitTerminationDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 0}")
		f.run("email", work(time.Second))
		testkit.Mentions(t, takes(t, 0, f.Shutdown), "1 cancelled")
	})
}

func TestLongestPossibleAwaitTerminationDoesNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 2562047h}")
		f.run("email", work(time.Hour))
		testkit.NoError(t, takes(t, time.Hour, f.Shutdown))
	})
}

func TestTaskThatIgnoresCancellationCostsOneSecondOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 5s}, push: {core: 1, awaitTermination: 5s}")
		f.run("email", deaf(t), executor.Name("send-receipt"))
		f.run("push", deaf(t))
		testkit.Mentions(t, takes(t, 6*time.Second, f.Drain),
			`1 still running ("send-receipt" on email-1)`, "1 still running (a task on push-1)")

		testkit.NoError(t, takes(t, 0, f.Drain))
		testkit.NoError(t, takes(t, 0, f.Shutdown))
		f.loggedOnce(zap.ErrorLevel, "lost work")
	})
}

func TestDrainWaitsForCancelledTasksToCleanUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 5s}")
		f.run("email", func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(300 * time.Millisecond)
			return nil
		})
		testkit.Mentions(t, takes(t, 5300*time.Millisecond, f.Drain), "1 cancelled")
		testkit.Equal(t, "active", f.pool("email").Stats().Active, 0)
	})
}

func TestLossNamesEachPoolWithItsCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, `audit: {core: 1, queueCapacity: 2, awaitTermination: 1s},
			email: {core: 7, awaitTermination: 5s}, idle: {core: 1, awaitTermination: 1s}`)
		for range 3 {
			f.run("audit", work(time.Hour), executor.Name("record"))
		}
		testkit.Mentions(t, f.submit("audit", nothing), "rejected") // before the drain, so not counted
		for range 10 {
			f.run("email", func(ctx context.Context) error {
				time.Sleep(2 * time.Second)
				_ = f.submit("audit", nothing)
				return work(time.Hour)(ctx)
			})
		}

		err := f.Shutdown(t.Context())
		audit := `pool "audit": 2 dropped, 1 cancelled ("record" on audit-1), 7 refused during the drain`
		email := `pool "email": 3 dropped, 7 cancelled (a task on email-1, a task on email-2, a task on email-3, ` +
			`a task on email-4, a task on email-5, and 2 more), 0 refused during the drain`
		testkit.Equal(t, "is ErrWorkLost", errors.Is(err, registry.ErrWorkLost), true)
		testkit.Equal(t, "error", fmt.Sprint(err), "the drain ran out of time and lost work: "+audit+"; "+email)
		summary := f.loggedOnce(zap.ErrorLevel, "lost work")
		testkit.Equal(t, "pools", fmt.Sprint(summary["pools"]), "[audit email]")
		testkit.Equal(t, "lost", fmt.Sprint(summary["lost"]), fmt.Sprint([]string{audit, email}))
	})
}

func TestCancellingADrainStopsThePoolsThatHaveWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1}, idle: {core: 1}")
		f.run("email", deaf(t))
		err := takes(t, time.Second, func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(time.Second, cancel)
			return f.Drain(ctx)
		})
		if !errors.Is(err, registry.ErrWorkLost) || !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want ErrWorkLost and context.Canceled", err)
		}
		testkit.Equal(t, "idle", f.pool("idle").Stats().State, executor.Running)
	})
}

func TestIdlePoolsShutDownCleanlyWithNoTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 2, prestart: true}")
		f.Prestart()
		testkit.NoError(t, within(0, f.Shutdown)(t.Context()))
		testkit.Equal(t, "state", f.pool("email").Stats().State, executor.Terminated)
	})
}

func TestConcurrentDrainsAllReturnTheLossAndOneLogsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 5s}")
		f.run("email", work(time.Hour))
		f.run("email", work(time.Hour))
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() { testkit.Mentions(t, takes(t, 5*time.Second, f.Drain), "1 dropped, 1 cancelled") })
			callers.Go(func() { testkit.Mentions(t, takes(t, 5*time.Second, f.Shutdown), "1 dropped, 1 cancelled") })
		}
		callers.Wait()
		f.loggedOnce(zap.ErrorLevel, "lost work")
		testkit.NoError(t, f.Shutdown(t.Context()))
	})
}

func TestPoolThatNeedNotFinishIsStoppedAtOnceAndAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "cache: {core: 1, waitForTasksToCompleteOnShutdown: false}")
		f.run("cache", func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(4 * time.Second)
			return nil
		})
		f.run("cache", nothing)
		f.run("cache", nothing)

		testkit.NoError(t, takes(t, 4*time.Second, f.Drain))
		testkit.Equal(t, "log", fmt.Sprint(f.loggedOnce(zap.WarnLevel, "stopped without finishing")), "map[cancelled:1 dropped:2 pool:cache]")
		testkit.Equal(t, "state", f.pool("cache").Stats().State >= executor.Stop, true)
	})
}

func TestPoolThatNeedNotFinishStillReportsATaskThatNeverReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "cache: {core: 1, awaitTermination: 3s, waitForTasksToCompleteOnShutdown: false}")
		f.run("cache", deaf(t), executor.Name("warm"))
		testkit.Mentions(t, takes(t, 4*time.Second, f.Shutdown), `1 still running ("warm" on cache-1)`)
	})
}

func TestDrainWaitsForHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled atomic.Int64
		slow := func(context.Context, executor.TaskInfo, error) {
			time.Sleep(100 * time.Millisecond)
			handled.Add(1)
		}
		f := newFixture(t, "email: {core: 1, awaitTermination: 1s}",
			registry.WithPoolOptions(executor.WithErrorHandler(slow), executor.WithDropHandler(slow)))
		f.run("email", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		f.run("email", nothing)
		f.run("email", nothing)
		testkit.Mentions(t, f.Drain(t.Context()), "2 dropped")
		testkit.Equal(t, "handled", handled.Load(), 3)
	})
}

func TestShutdownWaitsForTerminatedHooksWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "quick: {core: 1}, stuck: {core: 1}",
			registry.WithOptionsFor("quick", executor.WithTerminatedHook(func() { time.Sleep(time.Second) })),
			registry.WithOptionsFor("stuck", executor.WithTerminatedHook(func() { <-t.Context().Done() })))
		testkit.NoError(t, takes(t, 11*time.Second, f.Shutdown))
		testkit.Equal(t, "quick", f.pool("quick").Stats().State, executor.Terminated)
		testkit.Equal(t, "pool", f.loggedOnce(zap.WarnLevel, "terminated hook")["pool"], "stuck")
	})
}

func TestSubmittingDuringShutdownLosesNoAcceptedTask(t *testing.T) {
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, "a: {core: 1, queueCapacity: 4, policy: caller-runs}, b: {core: 2, queueCapacity: 4, policy: block}")
			var accepted, ran atomic.Int64
			count := func(err error) {
				if err == nil {
					accepted.Add(1)
				}
			}
			second := func(ctx context.Context) error { ran.Add(1); return ctx.Err() }
			first := func(ctx context.Context) error { count(f.submit("b", second)); return second(ctx) }
			var submitters sync.WaitGroup
			for range 3 {
				submitters.Go(func() {
					for range 20 {
						count(f.submit("a", first))
					}
				})
			}
			count(f.submit("a", first))
			testkit.NoError(t, f.Shutdown(t.Context()))
			ranByShutdown := ran.Load()
			submitters.Wait()
			testkit.Equal(t, "tasks run when Shutdown returned", ranByShutdown, accepted.Load())
		})
	}
}

func TestDrainEndsWhenAnotherHasStoppedThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1, awaitTermination: 60s}")
		f.run("email", deaf(t))
		impatient, giveUp := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, giveUp)
		go func() { _ = f.Drain(impatient) }()
		testkit.Mentions(t, takes(t, 2*time.Second, f.Drain), `pool "email"`)
	})
}

func TestNoWarningOfATerminatedHookThatIsNotThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for range 1000 {
			f := newFixture(t, "email: {core: 1}")
			f.run("email", nothing)
			_ = f.Shutdown(ended) // may or may not cancel the task
			testkit.Equal(t, "warnings", len(f.logged("terminated hook")), 0)
		}
	})
}
