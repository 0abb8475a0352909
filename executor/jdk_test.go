package executor_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

var tracesFile = flag.String("traces", "testdata/jdk-traces/traces.jsonl.gz", "the JDK traces to replay")

type jdkTrace struct {
	Seed, Core, Max, QueueCapacity int
	Policy                         string
	AllowCoreTimeout               bool
	Steps                          []jdkStep
}

type jdkStep struct {
	Op, Result, State                    string
	Task, Core, Max, Workers, Largest    int
	Running, Queued, Cancelled, Returned []int
}

func TestBehavesLikeTheJDK(t *testing.T) {
	file := must(os.Open(*tracesFile))
	defer file.Close()
	decoder := json.NewDecoder(must(gzip.NewReader(file)))
	count := 0
	for ; decoder.More(); count++ {
		var trace jdkTrace
		ok(t, decoder.Decode(&trace))
		t.Run(fmt.Sprint("seed", trace.Seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { replay(t, trace) })
		})
	}
	if count < 300 {
		t.Errorf("replayed %d traces, want at least 300", count)
	}
}

// player is the pool under replay, and what its tasks have seen.
type player struct {
	pool *executor.Pool

	mu        sync.Mutex
	running   map[int]context.Context
	release   map[int]chan struct{}
	dropped   map[int]bool
	callerRan map[int]bool
}

type (
	taskNumber struct{}
	identify   struct{}
)

func replay(t *testing.T, trace jdkTrace) {
	settings := executor.Settings{
		Name: "jdk", Core: trace.Core, Max: trace.Max, QueueCapacity: trace.QueueCapacity,
		KeepAlive: time.Hour, AllowCoreTimeout: trace.AllowCoreTimeout,
	}
	if trace.QueueCapacity < 0 {
		settings.QueueCapacity = executor.Unbounded
	}
	for settings.Policy.String() != trace.Policy {
		settings.Policy++
	}
	p := &player{running: map[int]context.Context{}, release: map[int]chan struct{}{}, dropped: map[int]bool{}, callerRan: map[int]bool{}}
	p.pool = newPool(t, settings, executor.WithDropHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.dropped[ctx.Value(taskNumber{}).(int)] = true
	}))
	defer func() {
		for _, release := range p.release {
			close(release)
		}
	}()

	for i, want := range trace.Steps {
		got := p.play(t, want)
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("step %d:\n got %+v\nwant %+v", i, got, want)
		}
	}
}

func (p *player) play(t *testing.T, step jdkStep) jdkStep {
	got := jdkStep{Op: step.Op, Task: step.Task, Core: step.Core, Max: step.Max}
	switch step.Op {
	case "execute":
		got.Result = p.execute(t, step.Task)
	case "finish":
		close(p.release[step.Task])
		delete(p.release, step.Task)
	case "expire":
		time.Sleep(time.Hour + time.Second)
	case "resize":
		reconfigure(t, p.pool, func(s *executor.Settings) { s.Core, s.Max = step.Core, step.Max })
	case "shutdown":
		_ = p.pool.Shutdown(endedContext())
	case "shutdownNow":
		for _, task := range p.pool.ShutdownNow() {
			_ = task(context.WithValue(t.Context(), identify{}, &got.Returned))
		}
	default:
		t.Fatalf("unknown op %q", step.Op)
	}
	synctest.Wait()

	stats := checkedStats(t, p.pool)
	got.State, got.Workers, got.Largest = stats.State.String(), stats.Workers, stats.LargestWorkers
	p.mu.Lock()
	defer p.mu.Unlock()
	got.Running = slices.Sorted(maps.Keys(p.running))
	for _, id := range got.Running {
		if p.running[id].Err() != nil {
			got.Cancelled = append(got.Cancelled, id)
		}
	}
	// The queue is what is left. Its order shows in the steps that follow.
	for _, id := range slices.Sorted(maps.Keys(p.release)) {
		if p.running[id] == nil && !p.dropped[id] && !p.callerRan[id] {
			got.Queued = append(got.Queued, id)
		}
	}
	if stats.Queued != len(got.Queued) || stats.Active != len(got.Running) {
		t.Fatalf("stats %+v disagree with %+v", stats, got)
	}
	return got
}

func (p *player) execute(t *testing.T, id int) (result string) {
	release := make(chan struct{})
	err := p.pool.Execute(context.WithValue(t.Context(), taskNumber{}, id), func(ctx context.Context) error {
		if ids, asked := ctx.Value(identify{}).(*[]int); asked {
			*ids = append(*ids, id)
			return nil
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if executor.WorkerName(ctx) == "" {
			p.callerRan[id] = true
			return nil
		}
		p.running[id] = ctx
		p.mu.Unlock()
		<-release
		p.mu.Lock()
		delete(p.running, id)
		return nil
	})
	switch {
	case errors.Is(err, executor.ErrShutdown):
		return "closed"
	case errors.Is(err, executor.ErrRejected):
		return "rejected"
	}
	ok(t, err)
	p.release[id] = release
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.callerRan[id]:
		return "caller-ran"
	case p.dropped[id]:
		return "discarded"
	default:
		return "accepted"
	}
}
