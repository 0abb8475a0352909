package registry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// The drain can be held up between finding a pool busy and deciding its fate.
func TestPoolThatMovedOnSinceItWasFoundBusyIsNotStopped(t *testing.T) {
	for name, tasksSince := range map[string]int{"finished": 0, "restarted its clock": 1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg, err := config.Parse([]byte("executors: {pools: {audit: {core: 1, awaitTermination: 2s}, email: {core: 1}}}"))
				if err != nil {
					t.Fatal(err)
				}
				r, err := New(cfg, WithLogger(zap.NewNop()))
				if err != nil {
					t.Fatal(err)
				}
				defer r.Shutdown(t.Context()) //nolint:errcheck // only ends the workers
				audit := r.directory.Load().byName["audit"].pool
				submit := func() {
					if err := audit.Execute(t.Context(), func(context.Context) error { time.Sleep(time.Second); return nil }); err != nil {
						t.Fatal(err)
					}
				}

				submit()
				d := r.beginDrain(t.Context(), withBudget)
				busy := busyAmong(d.targets, hasWork)
				time.Sleep(3 * time.Second)
				for range tasksSince {
					submit()
				}
				d.stopOverdue(busy)
				if state := audit.Stats().State; state != executor.Running {
					t.Errorf("the pool is %v", state)
				}
			})
		})
	}
}

func TestShutdownWaitsForATaskAcceptedWhilePoolsClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Parse([]byte("executors: {pools: {email: {core: 1}}}"))
		testkit.NoError(t, err)
		r, err := New(cfg, WithLogger(zap.NewNop()))
		testkit.NoError(t, err)
		m, d := r.members()[0], r.beginDrain(t.Context(), withBudget)
		d.wait()
		testkit.NoError(t, m.pool.Execute(t.Context(), func(context.Context) error { time.Sleep(3 * time.Second); return nil }))
		d.closePools()
		testkit.NoError(t, d.finish())
		testkit.Equal(t, "succeeded", m.pool.Stats().Succeeded, 1)
	})
}
