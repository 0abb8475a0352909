package health_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

const ms = time.Millisecond

// keys are a pool's or a schedule's settings, as YAML values.
type keys map[string]string

// parseKeys reads "core: 2, max: 4".
func parseKeys(text string) keys {
	k := keys{}
	for pair := range strings.SplitSeq(text, ", ") {
		key, value, _ := strings.Cut(pair, ": ")
		k[key] = value
	}
	return k
}

func (k keys) yaml() (text string) {
	for _, key := range slices.Sorted(maps.Keys(k)) {
		text += fmt.Sprintf("      %s: %s\n", key, k[key])
	}
	return text
}

// service is a registry with the pool "work", a monitor, and the clients that load it.
type service struct {
	t             *testing.T
	keys          keys
	schedule      keys // of the schedule "job", if there is one
	pools         *registry.Registry
	pool          *executor.Pool
	monitor       *health.Monitor
	ctx           context.Context // ends with the test
	clients       sync.WaitGroup
	randomStreams uint64
}

// withService runs a test in fake time.
func withService(t *testing.T, settings string, test func(*service)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		s := &service{t: t, keys: parseKeys(settings), ctx: ctx}
		var err error
		s.pools, err = registry.New(s.config(), registry.WithLogger(zap.NewNop()))
		testkit.NoError(t, err)
		s.pool, err = s.pools.Get("work")
		testkit.NoError(t, err)
		s.monitor = health.NewMonitor(s.pools)
		defer func() {
			cancel()
			s.pool.ShutdownNow()
			s.clients.Wait()
			_ = s.pools.Shutdown(context.Background()) // the test has left work unfinished on purpose
		}()
		// Keep the load from falling on the very instants of the samples.
		time.Sleep(137 * ms)
		test(s)
	})
}

func (s *service) config() *config.Config {
	text := "executors:\n  default: work\n  pools:\n    work:\n" + s.keys.yaml()
	if s.schedule != nil {
		text += "  schedules:\n    job:\n" + s.schedule.yaml()
	}
	path := filepath.Join(s.t.TempDir(), "pools.yaml")
	testkit.NoError(s.t, os.WriteFile(path, []byte(text), 0o600))
	cfg, err := config.Load(path)
	testkit.NoError(s.t, err)
	return cfg
}

// follow puts advice into the YAML, and reloads it.
func (s *service) follow(into keys, advice []health.Advice) {
	s.t.Helper()
	for _, a := range advice {
		if a.Key == "" || !strings.Contains(a.Text, a.Key+" to "+a.Value) {
			s.t.Fatalf("advice %+v does not name a setting and its value", a)
		}
		into[a.Key] = a.Value
	}
	testkit.NoError(s.t, s.pools.Apply(s.config()))
}

// after lets time pass, and returns the pool's diagnosis.
func (s *service) after(d time.Duration) health.Pool {
	time.Sleep(d)
	synctest.Wait()
	return s.monitor.Report().Pools[0]
}

// sleep returns early if the test ends.
func (s *service) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
}

// A pace gives the gaps between submissions, or the run times of tasks.
type pace func() time.Duration

func fixed(d time.Duration) pace { return func() time.Duration { return d } }

func perSecond(rate float64) pace { return fixed(time.Duration(float64(time.Second) / rate)) }

// random varies a pace as the gaps between independent arrivals vary.
func (s *service) random(mean pace) pace {
	s.randomStreams++
	source := rand.New(rand.NewPCG(1, s.randomStreams))
	var mu sync.Mutex
	return func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return time.Duration(source.ExpFloat64() * float64(mean()))
	}
}

func bursts(size int, every time.Duration) pace {
	sent := 0
	return func() time.Duration {
		if sent++; sent%size == 0 {
			return every
		}
		return 0
	}
}

// work returns a task that takes that long and then returns err.
func (s *service) work(took pace, err error) executor.Task {
	return func(ctx context.Context) error {
		select {
		case <-time.After(took()):
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-s.ctx.Done():
			return nil
		}
	}
}

func (s *service) takes(d time.Duration) executor.Task { return s.work(fixed(d), nil) }

// submit ignores refusals, which the pool counts.
func (s *service) submit(n int, task executor.Task, options ...executor.TaskOption) {
	for range n {
		_ = s.pool.Execute(s.ctx, task, options...)
	}
}

// repeat calls send at that pace until stop is called or the test ends.
func (s *service) repeat(gaps pace, send func()) (stop func()) {
	ctx, stop := context.WithCancel(s.ctx)
	s.clients.Go(func() {
		for ctx.Err() == nil {
			send()
			if gap := gaps(); gap > 0 {
				s.sleep(gap)
			}
		}
	})
	return stop
}

// send is one client, which a full pool can slow down.
func (s *service) send(gaps pace, task executor.Task, options ...executor.TaskOption) (stop func()) {
	return s.repeat(gaps, func() { s.submit(1, task, options...) })
}

// serve submits each task from a goroutine of its own, as a server's requests do.
func (s *service) serve(gaps pace, task executor.Task) {
	s.repeat(gaps, func() { s.clients.Go(func() { s.submit(1, task) }) })
}

// expect checks a verdict, and that the reason has each of the parts.
func expect(t *testing.T, got health.Diagnosis, verdict health.Verdict, parts ...string) {
	t.Helper()
	if got.Verdict != verdict {
		t.Errorf("got %+v, want the verdict %q", got, verdict)
	}
	for _, part := range parts {
		if !strings.Contains(got.Reason, part) {
			t.Errorf("got the reason %q, want one with %q", got.Reason, part)
		}
	}
}

// expectNoSetting checks that there is advice, and that it changes no setting.
func expectNoSetting(t *testing.T, got health.Diagnosis, part string) {
	t.Helper()
	if len(got.Advice) != 1 || got.Advice[0].Key != "" || got.Advice[0].Value != "" || !strings.Contains(got.Advice[0].Text, part) {
		t.Errorf("got the advice %+v, want only a text with %q", got.Advice, part)
	}
}

// settingsOf reads like "max: 30, core: 30".
func settingsOf(advice []health.Advice) string {
	var pairs []string
	for _, a := range advice {
		pairs = append(pairs, a.Key+": "+a.Value)
	}
	return strings.Join(pairs, ", ")
}
