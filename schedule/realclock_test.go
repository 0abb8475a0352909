package schedule_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/schedule"
)

// A synctest bubble has no late timer, no monotonic clock and no database, so these
// tests run on the real clock.

// sendDue is a job that sends the time of each run, for as long as there is room.
func sendDue(dues chan<- time.Time) executor.Task {
	return func(ctx context.Context) error {
		select {
		case dues <- schedule.Due(ctx):
		default:
		}
		return nil
	}
}

func TestLateTimersDoNotMakeAFixedRateDrift(t *testing.T) {
	const rate = 2 * time.Millisecond
	dues := make(chan time.Time, 50)
	startOne(t, "fixedRate: "+rate.String(), sendDue(dues))
	first := <-dues
	for range cap(dues) {
		testkit.Equal(t, "distance from the beat", (<-dues).Sub(first)%rate, 0)
	}
}

func TestReplicasOnOneDatabaseRunEachFiringOnce(t *testing.T) {
	const rate = 200 * time.Millisecond
	cfg, err := config.Parse(fmt.Appendf(nil, "executors: {store: %q, pools: {main: {durable: true}}, schedules: {job: {fixedRate: %v, pool: main}}}",
		"sqlite:"+filepath.Join(t.TempDir(), "tasks.db"), rate))
	testkit.NoError(t, err)
	dues := make(chan time.Time, 100)
	for range 3 {
		app := fx.New(fx.NopLogger, fx.Supply(zap.NewNop()), lifecycle.Module(cfg, lifecycle.WithoutGlobal()),
			schedule.Module(), durable.Module(sqlite.Driver()),
			schedule.Job("job", func(struct{ fx.In }) executor.Task { return sendDue(dues) }))
		testkit.NoError(t, app.Start(t.Context()))
		defer func() { testkit.NoError(t, app.Stop(t.Context())) }()
	}
	seen := map[int64]bool{}
	for range 10 {
		due := (<-dues).UnixNano()
		testkit.Equal(t, "distance from the epoch's beat", due%int64(rate), 0)
		testkit.Equal(t, "has run before", seen[due], false)
		seen[due] = true
	}
}
