package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// measureRates has replicas of 8 workers share a rate for 12 s.
func measureRates(ctx context.Context, o options, engines []*engine) error {
	printHeader(fmt.Sprintf("Starts under a rate that %d replicas share. The targets are 5%% in any 10 s and, at 20/s, 23 in any second.", o.replicas),
		"database", "rateLimit", "fewest in 10 s", "most in 10 s", "most in 1 s")
	for _, e := range engines {
		db, err := e.newBacklog(ctx, poolhouse, 50_000)
		if err != nil {
			return err
		}
		defer db.Close()
		for _, way := range e.ways() {
			for _, rate := range []string{"20/s", "1000/s"} {
				var mu sync.Mutex
				var starts []time.Time
				handler := sendReceipt.Handle(func(context.Context, receipt) error {
					mu.Lock()
					defer mu.Unlock()
					starts = append(starts, time.Now())
					return nil
				})
				err := withReplicas(ctx, way.url(db.url), o.replicas, "max: 8, rateLimit: "+rate, handler, func() error { return sleep(ctx, 12*time.Second) })
				if err != nil {
					return err
				}
				long, short := countsWithin(starts, 10*time.Second), countsWithin(starts, time.Second)
				if len(long) == 0 {
					return fmt.Errorf("at %s, tasks started for less than 10 s", rate)
				}
				fmt.Printf("| %s | %s | %d | %d | %d |\n", way.name, rate, slices.Min(long), slices.Max(long), slices.Max(short))
			}
		}
	}
	return nil
}

// countsWithin counts the sorted times in each whole window that begins at one of them.
func countsWithin(times []time.Time, window time.Duration) (counts []int) {
	for i, from := range times {
		if end, _ := slices.BinarySearchFunc(times, from.Add(window), time.Time.Compare); end < len(times) {
			counts = append(counts, end-i)
		}
	}
	return counts
}
