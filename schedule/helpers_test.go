package schedule_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
	"github.com/poolhouse/poolhouse/schedule"
)

// midnight is when the clock of every synctest bubble starts, a Saturday.
var midnight = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

const (
	day      = 24 * time.Hour
	mainPool = "main: {max: 4}"
)

type jobs = map[string]executor.Task

// parse takes the insides of pools and schedules. The pool "main" is the default.
func parse(t *testing.T, pools, schedules string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte("executors: {default: main, pools: {" + pools + "}, schedules: {" + schedules + "}}"))
	testkit.NoError(t, err)
	return cfg
}

// service is a registry with a scheduler. It shuts down when the test ends.
type service struct {
	*schedule.Scheduler
	t        *testing.T
	pools    *registry.Registry
	poolYAML string
	logs     *observer.ObservedLogs
}

func newService(t *testing.T, pools, schedules string, options ...executor.Option) *service {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	r, err := registry.New(parse(t, pools, schedules), registry.WithLogger(zap.New(core)), registry.WithPoolOptions(options...))
	testkit.NoError(t, err)
	t.Cleanup(func() { _ = r.Shutdown(context.Background()) })
	return &service{t: t, pools: r, poolYAML: pools, logs: logs}
}

func (s *service) start(tasks jobs) *service {
	s.t.Helper()
	var err error
	s.Scheduler, err = schedule.Start(s.pools, tasks)
	testkit.NoError(s.t, err)
	return s
}

// startOne starts a service whose one schedule is named "job".
func startOne(t *testing.T, when string, task executor.Task) *service {
	t.Helper()
	return newService(t, mainPool, "job: {"+when+"}").start(jobs{"job": task})
}

func (s *service) reload(schedules string) {
	s.t.Helper()
	testkit.NoError(s.t, s.pools.Apply(parse(s.t, s.poolYAML, schedules)))
}

func (s *service) pool(name string) *executor.Pool {
	s.t.Helper()
	pool, err := s.pools.Get(name)
	testkit.NoError(s.t, err)
	return pool
}

func (s *service) state(name string) observe.Schedule {
	s.t.Helper()
	for _, state := range inside.Of(s.pools).Snapshot().Schedules {
		if state.Name == name {
			return state
		}
	}
	s.t.Fatalf("the snapshot has no schedule %q", name)
	return observe.Schedule{}
}

func (s *service) logged(words string) []observer.LoggedEntry {
	return s.logs.FilterMessageSnippet(words).All()
}

// sleepUntil returns once all that happens up to that time after midnight has happened.
func sleepUntil(offset time.Duration) {
	time.Sleep(time.Until(midnight.Add(offset)))
	synctest.Wait()
}

// probe is a job that records its attempts.
type probe struct {
	takes time.Duration
	err   error

	mu           sync.Mutex
	starts, dues []time.Time
}

func (p *probe) run(ctx context.Context) error {
	p.mu.Lock()
	p.starts, p.dues = append(p.starts, time.Now()), append(p.dues, schedule.Due(ctx))
	p.mu.Unlock()
	select {
	case <-time.After(p.takes):
		return p.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *probe) dueTimes() []time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.dues)
}

// startedAt checks the attempts' starts, given as offsets from midnight.
func (p *probe) startedAt(t *testing.T, want string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	testkit.Equal(t, "starts", offsets(p.starts), want)
}

func (p *probe) wasDueAt(t *testing.T, want string) {
	t.Helper()
	testkit.Equal(t, "due times", offsets(p.dueTimes()), want)
}

// offsets reads like "0s 10s 1h30m".
func offsets(times []time.Time) string {
	texts := make([]string, len(times))
	for i, at := range times {
		texts[i] = strings.Replace(strings.Replace(at.Sub(midnight).String(), "m0s", "m", 1), "h0m", "h", 1)
	}
	return strings.Join(texts, " ")
}
