//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
	"github.com/poolhouse/poolhouse/schedule"
)

// storeVariable holds the store's URL, and makes the test binary a replica.
const storeVariable = "POOLHOUSE_CHAOS_STORE"

// The sizes of the pool "work". The schedule has one more worker.
const smallestPool, firstPool, largestPool = 4, 12, 16

// No task has a retry, so one that wrongly uses up an attempt ends as failed.
const replicaYAML = `
executors:
  store: ${` + storeVariable + `}
  defaults: {durable: true, awaitTermination: 1s}
  pools:
    work: {core: 1, max: %d%s}
    clock: {core: 1, max: 1}
  schedules:
    tick: {fixedRate: 1s, pool: clock}
`

type numbered struct {
	Number int
	Stored time.Time
}

var numberedTask = durable.Define[numbered]("work", "numbered")

// keys_test.go and batches_test.go set these, in a release that has keys and batches.
var (
	sharedSettings string
	keyOption      func(number int) durable.Option
	storeTask      = numberedTask.Run
)

// storedWithKey is reported instead of stored by such a release.
const storedWithKey eventKind = "stored with its key"

func TestMain(m *testing.M) {
	if os.Getenv(storeVariable) != "" {
		runReplica()
		return
	}
	os.Exit(m.Run())
}

// runReplica is a service that takes commands on its standard input, and reports
// events on its standard output.
func runReplica() {
	lifecycle.Run(configWith(firstPool),
		durable.Module(postgres.Driver()),
		durable.Provide(func(*registry.Registry) durable.Handler { return numberedTask.Handle(runTask) }),
		schedule.Module(),
		schedule.Job("tick", func(*registry.Registry) executor.Task { return runFiring }),
		fx.Invoke(func(lc fx.Lifecycle, pools *registry.Registry) {
			lc.Append(fx.StartHook(func() { go obey(pools) }))
		}),
	)
}

func configWith(workers int) *config.Config {
	cfg, err := config.Parse(fmt.Appendf(nil, replicaYAML, workers, sharedSettings))
	if err != nil {
		panic(err)
	}
	return cfg
}

// command has one of its fields set.
type command struct{ Store, Resize int }

func obey(pools *registry.Registry) {
	report(event{Kind: ready})
	for commands := json.NewDecoder(os.Stdin); ; {
		var c command
		if commands.Decode(&c) != nil {
			os.Exit(1) // the test has died, and its replicas must not outlive it
		}
		if c.Resize > 0 {
			if err := pools.Apply(configWith(c.Resize)); err != nil {
				panic(err)
			}
			continue
		}
		go func() {
			var delay time.Duration
			if c.Store%100 == 7 {
				delay = 11 * time.Second // which 747164e leaves to River's scheduler
			}
			e, options := event{Kind: stored, Work: work{Task: c.Store}, Began: time.Now()}, []durable.Option{durable.After(delay)}
			if keyOption != nil {
				e.Kind, options = storedWithKey, append(options, keyOption(c.Store))
			}
			if storeTask(context.Background(), numbered{c.Store, e.Began}, options...) == nil {
				report(e)
			}
		}()
	}
}

func runTask(ctx context.Context, task numbered) error {
	number := task.Number
	takes := time.Duration(20+rand.New(rand.NewPCG(uint64(number), 0)).IntN(180)) * time.Millisecond
	switch {
	case number == 0: // it only fills a batch, or follows one
		time.Sleep(takes)
		return nil
	case number%tasksPerRound == 500:
		// Its first run outlasts a lease. If every run did, faults would come too often
		// for it to end, and after seven crashes it would rightly be failed.
		takes = max(takes, time.Until(task.Stored.Add(20*time.Second)))
	case number%50 == 0:
		takes = 3 * time.Second // outlasts awaitTermination
	}
	var stopping <-chan struct{}
	if number%3 == 0 {
		stopping = executor.Stopping(ctx)
	}
	return perform(ctx, work{Task: number}, takes, stopping)
}

func runFiring(ctx context.Context) error {
	return perform(ctx, work{Second: schedule.Due(ctx).Unix()}, 200*time.Millisecond, nil)
}

func perform(ctx context.Context, w work, takes time.Duration, stopping <-chan struct{}) error {
	began := time.Now()
	report(event{Kind: started, Work: w, Began: began})
	var err error
	select {
	case <-time.After(takes):
		report(event{Kind: finished, Work: w, Began: began})
		return nil
	case <-stopping:
		err = executor.ErrShutdown
	case <-ctx.Done():
		err = ctx.Err()
	}
	report(event{Kind: interrupted, Work: w, Began: began})
	return err
}

// report makes one unbuffered write, so a kill loses no event that has been reported.
func report(e event) {
	e.At = time.Now()
	if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
		panic(err)
	}
}
