package registry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// The drain can be held up between finding a pool busy and deciding its fate.
func TestPoolThatMovedOnSinceTheSurveyIsNotStopped(t *testing.T) {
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
				d := r.joinDrain(t.Context(), withBudget)
				busy := survey(d.members)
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

// lastMoment is a pool that gets a call just before it closes.
type lastMoment struct {
	inspect.Pool
	beforeClose func()
}

func (p lastMoment) Close() {
	p.beforeClose()
	p.Pool.Close()
}

func TestShutdownWaitsForATaskAcceptedWhilePoolsClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Parse([]byte("executors: {pools: {email: {core: 1}}}"))
		testkit.NoError(t, err)
		r, err := New(cfg, WithLogger(zap.NewNop()))
		testkit.NoError(t, err)
		m := r.members()[0]
		m.inside = lastMoment{m.inside, func() {
			err := m.pool.Execute(t.Context(), func(context.Context) error { time.Sleep(3 * time.Second); return nil })
			testkit.Equal(t, "submission", err, nil)
		}}
		testkit.NoError(t, r.Shutdown(t.Context()))
		testkit.Equal(t, "succeeded", m.pool.Stats().Succeeded, 1)
	})
}
