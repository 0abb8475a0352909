//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
)

var (
	tasks = flag.Int("tasks", tasksPerRound, "how many tasks to store; each 2,500 bring a round of faults")
	seed  = flag.Uint64("seed", 1, "the seed of the faults, or 0 for a random one")
)

const (
	replicas      = 3
	tasksPerRound = 2500
	// storeEvery makes a round's tasks last about as long as its faults.
	storeEvery = 12 * time.Millisecond
)

func TestThePromiseHoldsThroughEveryFault(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes about a minute")
	}
	c := newCluster(t)
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-tasks %d -seed %d", *tasks, *seed)
	c.start(replicas)

	s := saboteur{c, rand.New(rand.NewPCG(*seed, 0))}
	for target := 0; target < *tasks; {
		target = min(target+tasksPerRound, *tasks)
		var storing sync.WaitGroup
		storing.Go(func() { c.storeUpTo(t.Context(), target) })
		t.Cleanup(storing.Wait)
		s.round()
		c.await(fmt.Sprint(target, " tasks to be stored"), func(h *history) bool { return len(h.stored) >= target })
		storing.Wait()
	}

	db, err := sql.Open("pgx", c.database.URL())
	c.check(err)
	defer db.Close()
	c.finish(db)
	c.checkStore(db)
	violations := c.history.violations()
	if len(violations) > 0 {
		t.Errorf("the promise was broken %d times, including:\n%s", len(violations), strings.Join(examples(violations), "\n"))
	}
	c.summarise()
}

// storeUpTo has the replicas store tasks until Run has returned nil that many times.
// A task whose Run failed may be in the store all the same, so no number is used twice.
func (c *cluster) storeUpTo(ctx context.Context, target int) {
	ticker := time.NewTicker(storeEvery)
	defer ticker.Stop()
	for range ticker.C {
		var r *replica
		var enough bool
		c.locked(func(h *history) {
			if enough = len(h.stored) >= target; len(c.serving) > 0 {
				r = c.serving[c.offered%len(c.serving)]
			}
		})
		if enough || ctx.Err() != nil {
			return
		}
		if r != nil {
			c.offered++
			_ = r.send(command{Store: c.offered}) // it may just have been killed, and then stores nothing
		}
	}
}

// finish waits until the store has no work left from the time of the faults and the
// schedule has fired since, and then stops the replicas.
func (c *cluster) finish(db *sql.DB) {
	calm := time.Now()
	const unfinished = `SELECT id FROM poolhouse.river_job WHERE finalized_at IS NULL AND (queue = 'work' OR created_at < $1)`
	if !eventually(func() bool { return len(c.query(db, unfinished, calm)) == 0 }) {
		c.t.Errorf("%d tasks are still unfinished %v after the last fault", len(c.query(db, unfinished, calm)), patience)
	}
	c.await("the schedule to fire after the last fault", func(h *history) bool {
		return slices.ContainsFunc(h.firings(), func(second int64) bool { return second > calm.Unix() })
	})
	for range replicas {
		c.terminate(c.withdraw(0))
	}
}

// checkStore finds what the history cannot show: a firing that was stored twice just
// as a fault explains a repeat, or a task that finished and is kept as failed.
func (c *cluster) checkStore(db *sql.DB) {
	for what, query := range map[string]string{
		"stored twice": `SELECT args::text FROM poolhouse.river_job GROUP BY args HAVING count(*) > 1`,
		"failed":       `SELECT concat(args, ' ', errors) FROM poolhouse.river_job WHERE state IN ('cancelled', 'discarded')`,
		"left running": `SELECT args::text FROM poolhouse.river_job WHERE state = 'running'`,
	} {
		if rows := c.query(db, query); len(rows) > 0 {
			c.t.Errorf("%d tasks or firings were %s, such as %s", len(rows), what, rows[0])
		}
	}
}

// query returns the single column of each row.
func (c *cluster) query(db *sql.DB, query string, args ...any) (values []string) {
	rows, err := db.QueryContext(c.t.Context(), query, args...)
	c.check(err)
	defer rows.Close()
	for rows.Next() {
		var value string
		c.check(rows.Scan(&value))
		values = append(values, value)
	}
	c.check(rows.Err())
	return values
}

// examples returns the first of each kind of violation.
func examples(sorted []string) []string {
	return slices.CompactFunc(slices.Clone(sorted), func(a, b string) bool { return strings.Fields(a)[0] == strings.Fields(b)[0] })
}

func (c *cluster) summarise() {
	h := &c.history
	var repeats int
	var longestWait time.Duration
	for _, runs := range h.runs {
		repeats += len(runs) - 1
		for i, r := range runs[:len(runs)-1] {
			for _, f := range h.causesOf(r) {
				if f.kind == kill {
					longestWait = max(longestWait, runs[i+1].began.Sub(f.began))
				}
			}
		}
	}
	firings := h.firings()
	c.t.Logf("%d tasks stored, %d firings in %d s, %d faults, %d repeats; killed tasks restarted within %v",
		len(h.stored), len(firings), firings[len(firings)-1]-firings[0]+1, len(h.faults), repeats, longestWait.Round(time.Second/10))
	if repeats == 0 {
		c.t.Error("no fault hit a running task, so this run proves nothing")
	}
}
