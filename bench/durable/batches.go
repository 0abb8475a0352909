package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/poolhouse/poolhouse/async"
)

// batchVariable holds a batchTrial as JSON, and makes this program run only that.
const batchVariable = "POOLHOUSE_BENCH_BATCH"

type batchTrial struct {
	URL     string
	Members int
}

// batchCosts is what storing one batch took. LongestRun is the longest that another process's Run took meanwhile.
type batchCosts struct {
	Took, LongestRun time.Duration
	PeakMegabytes    float64
}

func compareBatches(ctx context.Context, o options, engines []*engine) error {
	if err := compareStoring(ctx, o, engines); err != nil {
		return err
	}
	return compareLargeBatches(ctx, o, engines)
}

func storeBatch(ctx context.Context, s *service, members int) error {
	_, err := sendReceipt.SubmitAll(async.WithRegistry(ctx, s.pools), func(yield func(receipt, error) bool) {
		for range members {
			if !yield(someReceipt, nil) {
				return
			}
		}
	})
	return err
}

// timeStoring returns how long store takes, with a replica that has no handler.
func timeStoring(ctx context.Context, url string, store func(*service) error) (took time.Duration, err error) {
	s, err := poolhouse.start(ctx, url, 1, nil)
	if err != nil {
		return 0, err
	}
	err = s.stopAfter(func() error {
		defer func(began time.Time) { took = time.Since(began) }(time.Now())
		return store(s)
	})
	return took, err
}

func compareStoring(ctx context.Context, o options, engines []*engine) error {
	const members = 50_000
	printHeader(fmt.Sprintf("Seconds to store %d tasks. The target is 5× as fast as Run in a loop.", members), "database", "Run in a loop", "SubmitAll", "ratio")
	stores := []func(*service) error{
		func(s *service) (err error) {
			for n := 0; n < members && err == nil; n++ {
				err = s.store(ctx)
			}
			return err
		},
		func(s *service) error { return storeBatch(ctx, s, members) },
	}
	for _, e := range engines {
		for _, way := range e.ways() {
			seconds, err := interleave(o.rounds, len(stores), func(i int) (float64, error) {
				url, err := e.newURL()
				if err != nil {
					return 0, err
				}
				took, err := timeStoring(ctx, way.url(url), stores[i])
				return took.Seconds(), err
			})
			if err != nil {
				return err
			}
			loop, batch := median(seconds[0]), median(seconds[1])
			fmt.Printf("| %s | %.1f | %.2f | %.0f× |\n", way.name, loop, batch, loop/batch)
		}
	}
	return nil
}

func compareLargeBatches(ctx context.Context, o options, engines []*engine) error {
	printHeader("One large batch, while another process stores a task every 20 ms. The target is the same memory.",
		"database", "members", "seconds", "peak resident MB", "the other's longest Run, ms")
	for _, e := range engines {
		for _, members := range []int{o.backlog / 10, o.backlog} {
			costs, err := measureLargeBatch(ctx, e, members)
			if err != nil {
				return err
			}
			fmt.Printf("| %s | %d | %.1f | %.0f | %d |\n", e.name, members, costs.Took.Seconds(), costs.PeakMegabytes, costs.LongestRun.Milliseconds())
		}
	}
	return nil
}

func measureLargeBatch(ctx context.Context, e *engine, members int) (costs batchCosts, err error) {
	url, err := e.newURL()
	if err != nil {
		return costs, err
	}
	var longest time.Duration
	_, err = timeStoring(ctx, url, func(other *service) (err error) {
		ended := make(chan error, 1)
		go func() { ended <- runApart(ctx, batchVariable, batchTrial{url, members}, &costs) }()
		for ; len(ended) == 0 && err == nil; time.Sleep(20 * time.Millisecond) {
			began := time.Now()
			err = other.store(ctx)
			longest = max(longest, time.Since(began))
		}
		return errors.Join(err, <-ended)
	})
	costs.LongestRun = longest
	return costs, err
}

// runBatchTrial prints its costs as JSON.
func runBatchTrial(ctx context.Context, encoded string) (err error) {
	var trial batchTrial
	var costs batchCosts
	if err := json.Unmarshal([]byte(encoded), &trial); err != nil {
		return err
	}
	if costs.Took, err = timeStoring(ctx, trial.URL, func(s *service) error { return storeBatch(ctx, s, trial.Members) }); err != nil {
		return err
	}
	if costs.PeakMegabytes, err = peakMegabytes(); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(costs)
}

func compareMembers(ctx context.Context, o options, engines []*engine) error {
	printHeader("Tasks finished a second. The target for a batch's members is 0.7× plain tasks.", "database", "workers", "plain", "members", "ratio")
	for _, e := range engines {
		for _, way := range e.ways() {
			for _, workers := range []int{8, 100} {
				rates, err := interleave(o.rounds, 2, func(i int) (float64, error) {
					db, err := newBacklogOf(ctx, e, i == 1)
					if err != nil {
						return 0, err
					}
					defer db.Close()
					db.url = way.url(db.url)
					return throughput(ctx, o, poolhouse, db, workers)
				})
				if err != nil {
					return err
				}
				plain, members := median(rates[0]), median(rates[1])
				fmt.Printf("| %s | %d | %.0f | %.0f | %.2f× |\n", way.name, workers, plain, members, members/plain)
			}
		}
	}
	return nil
}

func newBacklogOf(ctx context.Context, e *engine, members bool) (*database, error) {
	if !members {
		return e.newBacklog(ctx, poolhouse, throughputBacklog)
	}
	url, err := e.newURL()
	if err == nil {
		_, err = timeStoring(ctx, url, func(s *service) error { return storeBatch(ctx, s, throughputBacklog) })
	}
	if err != nil {
		return nil, err
	}
	return openDatabase(url)
}
