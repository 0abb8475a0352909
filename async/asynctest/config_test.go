package asynctest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/async/asynctest"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

func TestRealConfigurationExercisesRetriesAndDecorators(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Parse([]byte("executors.pools.email: {retry: {attempts: 3, backoff: 1s, jitter: 0}}"))
		testkit.NoError(t, err)
		decorated := 0
		count := executor.WithDecorator(func(_ context.Context, _ executor.TaskInfo, next executor.Task) executor.Task {
			return func(ctx context.Context) error { decorated++; return next(ctx) }
		})
		pools := asynctest.BindConfig(t, cfg, registry.WithPoolOptions(count))

		began := time.Now()
		testkit.NoError(t, async.Run("email", func() error { return errors.New("bounced") }))
		testkit.Equal(t, "failures", len(pools.Wait()), 1)
		testkit.Equal(t, "attempts", decorated, 3)
		testkit.Equal(t, "time", time.Since(began), 3*time.Second)
	})
}

func TestDurablePoolNamesNoDatabaseAndRefusesNoClosure(t *testing.T) {
	cfg, err := config.Parse([]byte(`
executors:
  store: postgres://production/orders
  pools: {email: {max: 1, queueCapacity: 1, durable: true}}
  schedules: {digest: {cron: "0 0 7 * * *", pool: email}}`))
	testkit.NoError(t, err)
	pools := asynctest.NewConfig(t, cfg)
	for range 100 {
		testkit.NoError(t, async.RunContext(pools.Context(), "email", func() { <-t.Context().Done() }))
	}
	inForce := inside.Of(pools.Registry()).Config()
	testkit.Equal(t, "store in the test", inForce.Store, "")
	testkit.Equal(t, "the caller's configuration", cfg.Store+fmt.Sprint(cfg.Pools["email"].QueueCapacity), "postgres://production/orders1")
}
