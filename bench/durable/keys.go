package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/durable"
)

const (
	keyedTasks = 20_000
	heldTasks  = 100_000
)

// keyLoad is a backlog of tasks that do nothing.
type keyLoad struct {
	name, target string
	tasks, keys  int // without keys if that is 0
	// beside is "parked" or "flowing" if heldTasks more have one key, whose first is delayed or due.
	beside string
}

var keyLoads = []keyLoad{
	{name: "no keys, a second", tasks: keyedTasks},
	{"1,000 keys of 20", "0.5", keyedTasks, 1000, ""},
	{"20,000 keys of one", "0.5", keyedTasks, keyedTasks, ""},
	{"beside 100,000 parked", "0.85", keyedTasks, 0, "parked"},
	{"beside 100,000 flowing", "0.85", keyedTasks, 0, "flowing"},
	{"one key", "0.05 with 8", 1000, 1, ""},
}

func compareKeys(ctx context.Context, o options, engines []*engine) error {
	columns := []string{"database", "workers each", keyLoads[0].name}
	for _, load := range keyLoads[1:] {
		columns = append(columns, fmt.Sprintf("%s (%s)", load.name, load.target))
	}
	printHeader(fmt.Sprintf("Throughput of %d replicas against that without keys. The targets, in brackets, are for PostgreSQL.", o.replicas), columns...)
	for _, e := range engines {
		var databases []*database
		for _, load := range keyLoads {
			db, err := load.newDatabase(ctx, e)
			if err != nil {
				return err
			}
			defer db.Close()
			databases = append(databases, db)
		}
		for _, way := range e.ways() {
			for _, workers := range []int{8, 100} {
				rates, err := interleave(o.rounds, len(keyLoads), func(i int) (float64, error) {
					return keyLoads[i].workOff(ctx, databases[i], way.url(databases[i].url), o.replicas, workers)
				})
				if err != nil {
					return err
				}
				fmt.Printf("| %s | %d | %.0f |", way.name, workers, median(rates[0]))
				for _, rate := range rates[1:] {
					fmt.Printf(" %.2f |", median(rate)/median(rates[0]))
				}
				fmt.Println()
			}
		}
	}
	return nil
}

// The Order of a task that is counted, and of one that is only beside those.
const counted, uncounted = 1, 2

// newDatabase stores the tasks that stay for all rounds, and one of each kind for copying.
func (l keyLoad) newDatabase(ctx context.Context, e *engine) (*database, error) {
	url, err := e.newURL()
	if err != nil {
		return nil, err
	}
	producer, err := startReplica(ctx, url, "max: 1")
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(url)
	if err != nil {
		return nil, errors.Join(err, producer.stop())
	}
	return db, producer.stopAfter(func() error {
		ctx, never := async.WithRegistry(ctx, producer.pools), durable.After(24*time.Hour)
		err := errors.Join(
			sendReceipt.Run(ctx, receipt{counted, someReceipt.To}, never),
			sendReceipt.Run(ctx, receipt{counted, someReceipt.To}, never, durable.Key("original")),
			sendReceipt.Run(ctx, receipt{uncounted, someReceipt.To}, never, durable.Key("original")))
		if err == nil && l.beside == "parked" {
			err = sendReceipt.Run(ctx, receipt{}, never, durable.Key("hot"))
		}
		if err != nil || l.beside == "" {
			return err
		}
		key := `(SELECT unique_key FROM river_job WHERE id = 4)`
		if l.beside == "flowing" {
			key = db.asKey("-1")
		}
		err = db.copyTask(ctx, 3, heldTasks, key)
		for looks := 1; looks > 0 && err == nil; {
			err = errors.Join(sleep(ctx, 100*time.Millisecond), db.QueryRowContext(ctx, `SELECT count(*) FROM poolhouse_look`).Scan(&looks))
		}
		return err
	})
}

func (db *database) asKey(number string) string {
	if db.sqlite {
		return fmt.Sprintf(`cast(printf('%%032d', %s * 2654435761 %% 4294967296) AS blob)`, number)
	}
	return fmt.Sprintf(`sha256((%s)::text::bytea)`, number)
}

// copyTask stores due copies, as Run would but sooner. key is the SQL for the nth's, or empty.
func (db *database) copyTask(ctx context.Context, id, copies int, key string) error {
	state, now := "'pending'", "now()"
	if key == "" {
		state, key = "'available'", "NULL"
	}
	if db.sqlite {
		now = "datetime('now', 'subsec')"
	}
	query := fmt.Sprintf(`INSERT INTO river_job (args, kind, max_attempts, queue, scheduled_at, state, unique_key)
		WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < %d)
		SELECT args, kind, max_attempts, queue, %s, %s, %s FROM copies CROSS JOIN river_job WHERE id = %d`, copies, now, state, key, id)
	if !db.sqlite && key != "NULL" { // SQLite has a trigger for this
		query = `WITH job AS (` + query + ` RETURNING id, queue, unique_key, 'ordered' AS mode),
			place AS (INSERT INTO poolhouse_line (task, queue, key, mode) SELECT * FROM job)
			INSERT INTO poolhouse_look (queue, key, mode) SELECT queue, unique_key, mode FROM job`
	}
	_, err := db.ExecContext(ctx, query)
	return err
}

// workOff returns the tasks a second, from the first start until the last. That includes the
// first admission of all but the first 2,000 keys.
func (l keyLoad) workOff(ctx context.Context, db *database, url string, replicas, workers int) (rate float64, err error) {
	original, key := 1, ""
	if l.keys > 0 {
		original, key = 2, db.asKey(fmt.Sprintf("((n - 1) %% %d)", l.keys))
	}
	tidy := `VACUUM ANALYZE river_job, poolhouse_line, poolhouse_look`
	if db.sqlite {
		tidy = `PRAGMA wal_checkpoint(TRUNCATE)`
	}
	_, deleted := db.ExecContext(ctx, `DELETE FROM river_job WHERE state = 'completed'`)
	copied := db.copyTask(ctx, original, l.tasks, key)
	if _, err := db.ExecContext(ctx, tidy); err != nil || deleted != nil || copied != nil {
		return 0, errors.Join(deleted, copied, err)
	}

	var ran atomic.Int64
	var began atomic.Pointer[time.Time]
	done := make(chan struct{})
	handler := sendReceipt.Handle(func(_ context.Context, task receipt) error {
		if began.Load() == nil {
			began.CompareAndSwap(nil, new(time.Now()))
		}
		if task.Order == counted && ran.Add(1) == int64(l.tasks) {
			close(done)
		}
		return nil
	})
	err = withReplicas(ctx, url, replicas, fmt.Sprint("max: ", workers), handler, func() error {
		select {
		case <-done:
			rate = float64(l.tasks) / time.Since(*began.Load()).Seconds()
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	return rate, err
}

func withReplicas(ctx context.Context, url string, replicas int, settings string, handler durable.Handler, do func() error) error {
	if replicas == 0 {
		return do()
	}
	s, err := startReplica(ctx, url, settings, handler)
	if err != nil {
		return err
	}
	return s.stopAfter(func() error { return withReplicas(ctx, url, replicas-1, settings, handler, do) })
}
