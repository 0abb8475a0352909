package registry_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestWaitIdleCoversFollowUpsAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pools = "audit: {core: 1, waitForTasksToCompleteOnShutdown: false}, email: {core: 1}"
		f := newFixture(t, pools)
		testkit.NoError(t, takes(t, 0, f.WaitIdle))
		f.run("email", func(ctx context.Context) error {
			select {
			case <-executor.Stopping(ctx):
				t.Error("WaitIdle closed Stopping")
			case <-time.After(time.Minute):
			}
			return f.submit("audit", work(time.Minute))
		})
		testkit.NoError(t, takes(t, 2*time.Minute, f.WaitIdle))

		f.run("audit", nothing)
		testkit.NoError(t, f.Apply(parse(t, pools)))
		testkit.Equal(t, "log lines", f.logs.Len(), 0)
	})
}

func TestWaitIdleEndsWithItsContextAndStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1}")
		f.run("email", work(time.Minute))
		if err := takes(t, time.Second, within(time.Second, f.WaitIdle)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
		testkit.NoError(t, takes(t, 59*time.Second, f.WaitIdle))
	})
}

func TestWaitIdleCoversAPoolAddedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "email: {core: 1}")
		next := parse(t, "email: {core: 1}, audit: {core: 1}")
		f.run("email", func(context.Context) error {
			time.Sleep(time.Second)
			return errors.Join(f.Apply(next), f.submit("audit", work(time.Second)))
		})
		testkit.NoError(t, takes(t, 2*time.Second, f.WaitIdle))
	})
}

// One task hops between pools, so a single look at each can miss it.
func TestWaitIdleNeverMissesAHoppingTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pools []string
		for i := range 40 {
			pools = append(pools, fmt.Sprintf("p%d: {core: 1}", i))
		}
		f := newFixture(t, strings.Join(pools, ", "))
		names, random := f.Names(), rand.New(rand.NewPCG(1, 2))
		var hopsLeft atomic.Int64
		var hop executor.Task
		hop = func(context.Context) error {
			if hopsLeft.Add(-1) == 0 {
				return nil
			}
			return f.submit(names[random.IntN(len(names))], hop)
		}
		for range 100 {
			hopsLeft.Store(100)
			f.run(names[0], hop)
			testkit.NoError(t, f.WaitIdle(t.Context()))
			if left := hopsLeft.Load(); left != 0 {
				t.Fatalf("WaitIdle returned with %d hops to go", left)
			}
		}
	})
}
