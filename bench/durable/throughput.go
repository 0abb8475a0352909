package main

import (
	"context"
	"fmt"
	"runtime"
)

// throughputBacklog lasts the fastest contender for a round.
const throughputBacklog = 100_000

// compareThroughput has each contender work off a backlog of tasks that do nothing.
func compareThroughput(ctx context.Context, o options, engines []*engine) error {
	printHeader("Tasks finished a second. The targets are 0.8× tuned River and, with 8 workers, 5× River's defaults.\n"+
		"Through PgBouncer, the target is 0.6× the direct rate.",
		"database", "workers", poolhouse.name, tunedRiver.name, defaultRiver.name, "÷ tuned", "÷ defaults", "through PgBouncer", "÷ direct")
	for _, e := range engines {
		if err := compareThroughputOn(ctx, o, e); err != nil {
			return err
		}
	}
	return nil
}

func compareThroughputOn(ctx context.Context, o options, e *engine) error {
	ours, err := e.newBacklog(ctx, poolhouse, throughputBacklog)
	if err != nil {
		return err
	}
	defer ours.Close()
	rivers, err := e.newBacklog(ctx, defaultRiver, throughputBacklog)
	if err != nil {
		return err
	}
	defer rivers.Close()

	contenders, databases := []contender{poolhouse, tunedRiver, defaultRiver}, []*database{ours, rivers, rivers}
	if e.pooled != nil {
		contenders, databases = append(contenders, poolhouse), append(databases, &database{DB: ours.DB, url: e.pooled(ours.url)})
	}
	for _, workers := range []int{8, 100} {
		rates, err := interleave(o.rounds, len(contenders), func(i int) (float64, error) {
			return throughput(ctx, o, contenders[i], databases[i], workers)
		})
		if err != nil {
			return err
		}
		pool, tuned, defaults := median(rates[0]), median(rates[1]), median(rates[2])
		pooled := "|"
		if e.pooled != nil {
			pooled = fmt.Sprintf("%.0f | %.2f×", median(rates[3]), median(rates[3])/pool)
		}
		fmt.Printf("| %s | %d | %.0f | %.0f | %.0f | %.2f× | %.1f× | %s |\n", e.name, workers, pool, tuned, defaults, pool/tuned, pool/defaults, pooled)
	}
	return nil
}

func throughput(ctx context.Context, o options, c contender, db *database, workers int) (rate float64, err error) {
	if err := db.refill(ctx); err != nil {
		return 0, err
	}
	runtime.GC() // so that nobody pays for the last contender's garbage
	s, err := c.start(ctx, db.url, workers, func() {})
	if err != nil {
		return 0, err
	}
	err = s.stopAfter(func() (err error) {
		rate, err = db.finishRate(ctx, o.window, throughputBacklog)
		return err
	})
	return rate, err
}
