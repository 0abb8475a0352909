package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poolhouse/poolhouse/executor"
)

func workerOfNextTask(t *testing.T, pool *executor.Pool) string {
	t.Helper()
	future := must(executor.Submit(t.Context(), pool, func(ctx context.Context) (string, error) { return executor.WorkerName(ctx), nil }))
	return must(future.Get(t.Context()))
}

// ownLabels returns the calling goroutine's pprof labels, as a profile shows them.
func ownLabels() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1)
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if _, labels, found := strings.Cut(stack, "# labels: "); found && strings.Contains(stack, "ownLabels") {
			labels, _, _ = strings.Cut(labels, "\n")
			return labels
		}
	}
	return ""
}

func TestWorkersAreNumberedFromOneAndNumbersAreNotReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, executor.Settings{Name: "email", Max: 1})
		equal(t, "the default prefix", pool.Settings().ThreadNamePrefix, "email-")
		equal(t, "first", workerOfNextTask(t, pool), "email-1")
		equal(t, "after the first retired", workerOfNextTask(t, pool), "email-2")
		reconfigure(t, pool, func(s *executor.Settings) { s.ThreadNamePrefix = "mail#" })
		equal(t, "with a new prefix", workerOfNextTask(t, pool), "mail#3")
	})
}

func TestNamesAreThoseOfTheInnermostTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen journal[string]
		note := func(ctx context.Context) error {
			seen.add(executor.PoolName(ctx) + "/" + executor.WorkerName(ctx))
			return ctx.Err()
		}
		email := newPool(t, executor.Settings{Name: "email", Max: 1})
		audit := newPool(t, executor.Settings{Name: "audit", Max: 1})
		full := newPool(t, executor.Settings{Name: "full", Max: 1, Policy: executor.CallerRuns})
		hold(t, full)

		ok(t, errors.Join(note(t.Context()), full.Execute(t.Context(), note)))
		ok(t, email.Execute(t.Context(), func(ctx context.Context) error {
			ctx = withRequest(ctx, "derived")
			return errors.Join(note(ctx), full.Execute(ctx, note), audit.Execute(ctx, note))
		}))
		equal(t, "names", seen.atRest(), []string{"/", "full/", "email/email-1", "full/email-1", "audit/audit-1"})
	})
}

func TestAWorkerHasItsOwnLabelsAndKeepsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.Abort))
		var seen journal[string]
		for _, then := range []func(context.Context){
			func(ctx context.Context) {
				pprof.Do(ctx, pprof.Labels("step", "render"), func(context.Context) {})
				seen.add(ownLabels())
			},
			func(context.Context) { pprof.SetGoroutineLabels(context.Background()) },
			func(context.Context) { runtime.Goexit() },
			func(context.Context) {},
		} {
			pprof.Do(t.Context(), pprof.Labels("route", "/orders"), func(ctx context.Context) {
				ok(t, pool.Execute(ctx, func(ctx context.Context) error {
					seen.add(ownLabels())
					then(ctx)
					return nil
				}))
			})
			synctest.Wait()
		}
		equal(t, "labels", seen.atRest(), slices.Repeat([]string{`{"pool":"test", "worker":"test-1"}`}, 5))
	})
}

func TestABusyWorkerGetsItsLabelsBackBetweenTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 3, executor.Abort))
		var seen journal[string]
		release := hold(t, pool)
		for range 3 {
			ok(t, pool.Execute(t.Context(), func(context.Context) error {
				seen.add(ownLabels())
				pprof.SetGoroutineLabels(context.Background())
				return nil
			}))
		}
		release()
		equal(t, "labels", seen.atRest(), slices.Repeat([]string{`{"pool":"test", "worker":"test-1"}`}, 3))
	})
}

func TestACallerRunTaskLeavesTheCallersLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, fixed(1, 0, executor.CallerRuns))
		hold(t, pool)
		pprof.Do(t.Context(), pprof.Labels("route", "/orders"), func(ctx context.Context) {
			ok(t, pool.Execute(ctx, func(ctx context.Context) error {
				pprof.Do(ctx, pprof.Labels("step", "render"), func(context.Context) {})
				return nil
			}))
			equal(t, "labels", ownLabels(), `{"route":"/orders"}`)
		})
	})
}

func TestEnumsAreSpeltAsInYAML(t *testing.T) {
	equal(t, "policies", fmt.Sprint(everyPolicy), "[abort caller-runs discard discard-oldest block]")
	equal(t, "orders", fmt.Sprint(executor.FIFO, executor.LIFO, executor.ByPriority), "fifo lifo priority")
	equal(t, "growths", fmt.Sprint(executor.QueueFirst, executor.Eager), "queue-first eager")
	equal(t, "states", fmt.Sprint(executor.Running, executor.Shutdown, executor.Stop, executor.Tidying, executor.Terminated),
		"running shutdown stop tidying terminated")
}
