package health_test

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/health"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
)

func TestHistoryCovers15MinutesWithoutGaps(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.send(perSecond(4), s.takes(100*ms))
		got := s.after(20 * time.Minute)
		var covered float64
		for i, point := range got.History {
			covered += point.Seconds
			if i > 0 && math.Abs(point.Time.Sub(got.History[i-1].Time).Seconds()-point.Seconds) > 1e-6 {
				s.t.Errorf("point %d does not start where the last one ends", i)
			}
			if math.Abs(point.Completed-4) > 0.6 || *point.Ran != 0.1 || *point.Waited != 0 {
				s.t.Errorf("point %d: got %+v, want 4 tasks a second, of 100 ms", i, point)
			}
		}
		if covered < 899 || covered > 900 || len(got.History) > 150 {
			s.t.Errorf("got %d points over %v s, want at most 150 over 15 minutes", len(got.History), covered)
		}
	})
}

func TestMemoryIsBounded(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	withService(t, "core: 2", func(s *service) {
		empty, n := heap(), 0
		s.repeat(perSecond(10), func() {
			n++
			s.submit(1, s.work(fixed(0), errDeclined), executor.Name(strconv.Itoa(n%110)))
		})
		got := s.after(16 * time.Minute)
		full := heap()
		s.after(30 * time.Minute)
		if grown := heap() - full; full-empty > 1<<20 || grown > 200<<10 {
			s.t.Errorf("a full history takes %d bytes, and half an hour more added %d", full-empty, grown)
		}
		testkit.Equal(s.t, "failing names, with the one for the rest", len(got.Failures), 101)
	})
}

func TestSamplingEndsWithCloseOrTheShutdown(t *testing.T) {
	for _, end := range []func(*service){
		func(s *service) { s.monitor.Close(); s.monitor.Close() },
		func(s *service) { testkit.NoError(s.t, s.pools.Shutdown(s.ctx)) },
	} {
		withService(t, "core: 2", func(s *service) {
			s.after(5 * time.Second)
			end(s)
			testkit.Equal(s.t, "points: five samples, and the time since", len(s.after(30*time.Second).History), 6)
		})
	}
}

func TestMonitorsShareOneHistoryUntilTheLastCloses(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.after(5 * time.Second)
		first := s.monitor
		s.monitor = health.NewMonitor(s.pools)
		first.Close()
		first.Close() // must not count for the second
		testkit.Equal(s.t, "points, from before it was made and since", len(s.after(5*time.Second).History), 10)
		s.monitor.Close()
		testkit.Equal(s.t, "points: those, and the time since", len(s.after(30*time.Second).History), 11)
	})
}

func TestAPoolAddedByAReloadIsWatchedFromItsFirstTask(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.after(3 * time.Second)
		cfg := s.config()
		added := config.DefaultPool()
		added.Core, added.Max, added.QueueCapacity = 1, 1, 1
		cfg.Pools["added"] = added
		testkit.NoError(s.t, s.pools.Apply(cfg))
		s.pool, _ = s.pools.Get("added")
		s.submit(5, s.takes(10*ms))
		expect(s.t, s.after(2*time.Second).Diagnosis, health.Refusing, "3 in")
	})
}

func TestReportCarriesItsSnapshotAndEncodesWithoutNullLists(t *testing.T) {
	withService(t, "core: 2", func(s *service) {
		s.monitor.Close()
		s.monitor = health.NewMonitor(s.pools) // no time has passed for this one
		defer s.monitor.Close()
		s.submit(3, s.takes(time.Second))
		report := s.monitor.Report()
		s.submit(3, s.takes(time.Second))
		testkit.Equal(s.t, "accepted", inside.Of(report).Pools[0].Stats.Accepted, 3)
		encoded, err := json.Marshal(report)
		testkit.NoError(s.t, err)
		for _, part := range []string{`"verdict":"keeping up"`, `"advice":[]`, `"failures":[]`, `"history":[]`, `"schedules":[]`} {
			if !strings.Contains(string(encoded), part) {
				s.t.Errorf("got %s, want it to have %s", encoded, part)
			}
		}
	})
}

func TestReportsMayOverlapWithSamplesAndClose(t *testing.T) {
	withService(t, "core: 2, queueCapacity: 5", func(s *service) {
		s.send(perSecond(50), s.takes(100*ms))
		time.Sleep(2*time.Second - 137*ms) // so that reports fall on the instants of the samples
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				for range 100 {
					time.Sleep(100 * ms)
					expect(s.t, s.monitor.Report().Pools[0].Diagnosis, health.Refusing)
				}
				s.monitor.Close()
			})
		}
		readers.Wait()
	})
}

func probe(monitor *health.Monitor) string {
	answer := httptest.NewRecorder()
	monitor.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	return strconv.Itoa(answer.Code) + " " + strings.TrimSpace(answer.Body.String())
}

func TestOverloadIsReadyAndADrainIsNot(t *testing.T) {
	withService(t, "core: 1, queueCapacity: 2", func(s *service) {
		stop := s.send(perSecond(50), s.takes(time.Second))
		expect(s.t, s.after(20*time.Second).Diagnosis, health.Refusing)
		testkit.Equal(s.t, "overloaded", probe(s.monitor), "200 ready")
		stop()
		s.clients.Go(func() { _ = s.pools.Shutdown(s.ctx) })
		s.after(ms)
		testkit.Equal(s.t, "draining", probe(s.monitor), "503 not ready: the pools are draining")
		s.after(time.Minute)
		testkit.Equal(s.t, "drained", probe(s.monitor), "503 not ready: the pools have been shut down")
	})
}

func TestModuleIsReadyOnlyWhileTheApplicationRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := &config.Config{Pools: map[string]config.Pool{"work": config.DefaultPool()}}
		var monitor *health.Monitor
		app := fx.New(fx.NopLogger, fx.Supply(zap.NewNop()), lifecycle.Module(cfg, lifecycle.WithoutGlobal()), health.Module(), fx.Populate(&monitor))
		testkit.NoError(t, app.Err())
		testkit.Mentions(t, monitor.Ready(), "not started")
		testkit.NoError(t, app.Start(context.Background()))
		testkit.NoError(t, monitor.Ready())
		testkit.NoError(t, app.Stop(context.Background()))
		testkit.Mentions(t, monitor.Ready(), "shut down")
	})
}

func TestANilRegistryIsNeverReady(t *testing.T) {
	monitor := health.NewMonitor(nil)
	defer monitor.Close()
	testkit.Equal(t, "probe", probe(monitor), "503 not ready: health.NewMonitor was given a nil registry")
	testkit.Equal(t, "report", monitor.Report().String(), "")
}
