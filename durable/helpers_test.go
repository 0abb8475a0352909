package durable_test

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/replica"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

// A database runs on the real clock, so these tests do too. Their heartbeats are quick,
// and their limits are so long that no stall of a busy machine reaches them. Only the
// tests that wait for a lease to run out use a short one.
var (
	timing     = replica.Timing{Beat: time.Second, Lease: 5 * time.Minute, Patience: 3 * time.Second, Query: time.Minute, Close: time.Minute}
	shortLease = replica.Timing{Beat: 500 * time.Millisecond, Lease: 8 * time.Second, Patience: 5 * time.Second, Query: time.Minute, Close: time.Minute}
)

// aFewPolls is long enough for a replica to fetch a task that it should leave alone.
const aFewPolls = 300 * time.Millisecond

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // the tests mostly wait; the command line can still override this
	storetest.Main(m)
}

var mail = durable.Define[int]("email", "mail")

// service is one replica of an application without fx.
type service struct {
	t     *testing.T
	pools *registry.Registry
	ctx   context.Context // finds the pools
	logs  *observer.ObservedLogs
	// failures has what the error handler heard, and drops what the drop handler did.
	failures, drops seen[error]
}

func parse(t *testing.T, yaml string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(yaml))
	testkit.NoError(t, err)
	return cfg
}

// newService returns pools that have no store yet.
func newService(t *testing.T, yaml string, options ...registry.Option) *service {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	s := &service{t: t, logs: logs}
	options = append(options, registry.WithLogger(zap.New(core)), registry.WithPoolOptions(
		executor.WithErrorHandler(func(_ context.Context, _ executor.TaskInfo, err error) { s.failures.add(err) }),
		executor.WithDropHandler(func(_ context.Context, _ executor.TaskInfo, err error) { s.drops.add(err) })))
	var err error
	s.pools, err = registry.New(parse(t, yaml), options...)
	testkit.NoError(t, err)
	s.ctx = replica.WithTiming(async.WithRegistry(context.Background(), s.pools), timing)
	t.Cleanup(func() {
		s.stop()
		if t.Failed() {
			t.Log(s.logText())
		}
	})
	return s
}

func (s *service) withShortLease() *service {
	s.ctx = replica.WithTiming(s.ctx, shortLease)
	return s
}

func (s *service) start(handlers ...durable.Handler) *service {
	s.t.Helper()
	_, err := durable.Start(s.ctx, s.pools, storetest.Drivers(), handlers...)
	testkit.NoError(s.t, err)
	return s
}

// emailPool returns a configuration whose durable pool "email" has those settings.
func emailPool(db storetest.Database, settings string) string {
	return db.YAML(fmt.Sprintf("pools: {email: {durable: true, %s}}", settings))
}

// start starts a replica with that configuration.
func start(t *testing.T, db storetest.Database, settings string, handlers ...durable.Handler) *service {
	t.Helper()
	return newService(t, emailPool(db, settings)).start(handlers...)
}

func (s *service) stop() {
	if err := s.pools.Shutdown(context.Background()); err != nil {
		s.t.Errorf("the shutdown failed: %v", err)
	}
}

// send runs mail with the arguments 1 to count.
func (s *service) send(count int, options ...durable.Option) {
	s.t.Helper()
	for n := range count {
		testkit.NoError(s.t, mail.Run(s.ctx, n+1, options...))
	}
}

func (s *service) email() *executor.Pool {
	pool, err := s.pools.Get("email")
	testkit.NoError(s.t, err)
	return pool
}

func (s *service) snapshot() observe.Snapshot { return inside.Of(s.pools).Snapshot() }

func (s *service) logText() string {
	var text strings.Builder
	for _, entry := range s.logs.All() {
		fmt.Fprintln(&text, entry.Level, entry.Message, entry.ContextMap())
	}
	return text.String()
}

func (s *service) awaitLog(part string) {
	s.t.Helper()
	await(s.t, "a log line with "+part, func() bool { return strings.Contains(s.logText(), part) })
}

func (s *service) expectNoLoss() {
	s.t.Helper()
	testkit.Equal(s.t, "errors and drops", fmt.Sprint(s.failures.all(), s.drops.all()), "[] []")
}

// seen collects values from several goroutines.
type seen[T any] struct {
	mu     sync.Mutex
	values []T
}

func (s *seen[T]) add(value T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = append(s.values, value)
}

func (s *seen[T]) all() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]T(nil), s.values...)
}

// handle is a handler that succeeds.
func (s *seen[T]) handle(_ context.Context, value T) error {
	s.add(value)
	return nil
}

// await waits until there are at least that many values.
func (s *seen[T]) await(t *testing.T, count int) []T {
	t.Helper()
	await(t, fmt.Sprint(count, " values"), func() bool { return len(s.all()) >= count })
	return s.all()
}

// gate is a handler that runs until it is opened or cancelled.
type gate struct {
	started   seen[int]
	cancelled seen[error]
	opened    chan struct{}
}

func newGate() *gate { return &gate{opened: make(chan struct{})} }

func (g *gate) open() { close(g.opened) }

func (g *gate) handle(ctx context.Context, n int) error {
	g.started.add(n)
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		g.cancelled.add(context.Cause(ctx))
		return ctx.Err()
	}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !condition(); time.Sleep(40 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// stored returns the store's tasks in those states, newest first.
func stored(t *testing.T, store storage.Engine, states ...storage.State) []storage.Record {
	t.Helper()
	records, err := store.List(t.Context(), storage.Filter{States: states}, 10_000)
	testkit.NoError(t, err)
	return records
}

// awaitStored waits until exactly that many tasks are in the state.
func awaitStored(t *testing.T, store storage.Engine, count int, state storage.State) (records []storage.Record) {
	t.Helper()
	await(t, fmt.Sprint(count, " tasks that are ", state), func() bool {
		records = stored(t, store, state)
		return len(records) == count
	})
	return records
}
