package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/poolhouse/poolhouse/metrics"
)

// trialVariable holds a backlogTrial as JSON, and makes this program run only that.
// A trial has its own process because SQLite's memory is outside Go's heap.
const trialVariable = "POOLHOUSE_BENCH_TRIAL"

const backlogWorkers = 8

type backlogTrial struct {
	URL    string
	Tasks  int
	Window time.Duration
}

// backlogCosts holds a trial's figures, in the order of backlogCostNames.
type backlogCosts [len(backlogCostNames)]float64

var backlogCostNames = [...]string{"peak resident MB", "µs a task", "µs a scrape", "ms until the first count"}

// compareBacklogs measures poolhouse with a large backlog, and with a tenth of it.
func compareBacklogs(ctx context.Context, o options, engines []*engine) error {
	sizes := []int{o.backlog / 10, o.backlog}
	printHeader(fmt.Sprintf("Costs by backlog, with %d workers. The target is the same memory, and the same time for a task and for a scrape.\n"+
		"A scrape reports the last count, which is made in the background.", backlogWorkers),
		"database", "cost", fmt.Sprint(sizes[0], " tasks"), fmt.Sprint(sizes[1], " tasks"), "ratio")
	for _, e := range engines {
		costs, err := measureBacklogs(ctx, o, e, sizes)
		if err != nil {
			return err
		}
		for i, name := range backlogCostNames {
			var medians [2]float64
			for size, rounds := range costs {
				var values []float64
				for _, round := range rounds {
					values = append(values, round[i])
				}
				medians[size] = median(values)
			}
			fmt.Printf("| %s | %s | %.0f | %.0f | %.2f× |\n", e.name, name, medians[0], medians[1], medians[1]/medians[0])
		}
	}
	return nil
}

func measureBacklogs(ctx context.Context, o options, e *engine, sizes []int) (_ [][]backlogCosts, err error) {
	databases := make([]*database, len(sizes))
	for i, tasks := range sizes {
		if databases[i], err = e.newBacklog(ctx, poolhouse, tasks); err != nil {
			return nil, err
		}
		defer databases[i].Close()
	}
	return interleave(o.rounds, len(sizes), func(i int) (costs backlogCosts, err error) {
		if err := databases[i].refill(ctx); err != nil {
			return costs, err
		}
		err = runApart(ctx, trialVariable, backlogTrial{databases[i].url, sizes[i], o.window}, &costs)
		return costs, err
	})
}

// runBacklogTrial prints its costs as JSON.
func runBacklogTrial(ctx context.Context, encoded string) error {
	var trial backlogTrial
	if err := json.Unmarshal([]byte(encoded), &trial); err != nil {
		return err
	}
	db, err := openDatabase(trial.URL)
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := poolhouse.start(ctx, trial.URL, backlogWorkers, func() {})
	if err != nil {
		return err
	}
	return s.stopAfter(func() error {
		scraped := prometheus.NewRegistry()
		scraped.MustRegister(metrics.NewCollector(s.pools))
		count, err := timeFirstCount(ctx, scraped, trial.Tasks)
		if err != nil {
			return err
		}
		rate, err := db.finishRate(ctx, trial.Window, trial.Tasks)
		if err != nil {
			return err
		}
		scrape, err := timeScrape(scraped)
		if err != nil {
			return err
		}
		memory, err := peakMegabytes()
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(backlogCosts{memory, 1e6 / rate, scrape * 1e6, count.Seconds() * 1000})
	})
}

// timeFirstCount waits until a scrape shows the backlog.
func timeFirstCount(ctx context.Context, scraped prometheus.Gatherer, tasks int) (time.Duration, error) {
	for began := time.Now(); time.Since(began) < time.Minute; {
		families, err := scraped.Gather()
		if err != nil {
			return 0, err
		}
		for _, family := range families {
			if family.GetName() == "executor_backlog_due_tasks" && family.GetMetric()[0].GetGauge().GetValue() > float64(tasks)/2 {
				return time.Since(began), nil
			}
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return 0, err
		}
	}
	return 0, fmt.Errorf("the metrics did not show a backlog of %d within a minute", tasks)
}

// timeScrape returns the median, in seconds.
func timeScrape(scraped prometheus.Gatherer) (float64, error) {
	seconds := make([]float64, 500)
	for i := range seconds {
		began := time.Now()
		if _, err := scraped.Gather(); err != nil {
			return 0, err
		}
		seconds[i] = time.Since(began).Seconds()
	}
	return median(seconds), nil
}

// peakMegabytes does not use getrusage, whose figure starts from the parent's.
func peakMegabytes() (float64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(peak, &kibibytes)
	return kibibytes * 1024 / 1e6, err
}
