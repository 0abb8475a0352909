//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
)

var (
	tasks     = flag.Int("tasks", tasksPerRound, "how many tasks to store; each 1,500 bring a round of faults")
	seed      = flag.Uint64("seed", 1, "the seed of the faults, or 0 for a random one")
	pooled    = flag.Bool("pooled", false, "connect the replicas through PgBouncer")
	maxPerKey = flag.Int("maxPerKey", 1, "the pool's; above 1, its order is fair")
	release   = flag.String("release", "", "begin with replicas built from this commit, and replace all but one of them")
)

const (
	replicas      = 3
	tasksPerRound = 1500
	// storeEvery makes a round's tasks last about as long as its faults.
	storeEvery = 12 * time.Millisecond
)

func TestThePromiseHoldsThroughEveryFault(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes over half a minute")
	}
	c := newCluster(t)
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-tasks %d -seed %d", *tasks, *seed)
	current := c.program
	if *release != "" {
		c.program = c.buildRelease(*release)
	}
	c.start(replicas)
	c.program = current
	began := time.Now()

	s := saboteur{c, rand.New(rand.NewPCG(*seed, 0))}
	for target := 0; target < *tasks; {
		target = min(target+tasksPerRound, *tasks)
		var storing sync.WaitGroup
		storing.Go(func() { c.storeUpTo(t.Context(), target) })
		t.Cleanup(storing.Wait)
		if *release != "" && target <= tasksPerRound {
			s.deploy()
		}
		s.round()
		c.await(fmt.Sprint(target, " tasks to be stored"), func(h *history) bool { return len(h.stored) >= target })
		storing.Wait()
	}

	db, err := sql.Open("pgx", c.database.URL())
	c.check(err)
	defer db.Close()
	calm := time.Now()
	c.finish(db, calm)
	c.checkStore(db)
	c.checkBatches(db)
	c.checkFirings(db, began, calm)
	violations := slices.Concat(c.history.violations(), c.history.keyViolations(*maxPerKey))
	if *release == "" {
		violations = append(violations, c.history.rateViolations()...)
	}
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
func (c *cluster) finish(db *sql.DB, calm time.Time) {
	const unfinished = `SELECT id FROM poolhouse.river_job WHERE finalized_at IS NULL AND (queue = 'work' OR created_at < $1)`
	if !eventually(func() bool { return len(c.query(db, unfinished, calm)) == 0 }) {
		c.t.Errorf("%d tasks are still unfinished %v after the last fault", len(c.query(db, unfinished, calm)), patience)
	}
	if !eventually(func() bool { return len(c.query(db, `SELECT task FROM poolhouse.poolhouse_line`)) == 0 }) {
		c.t.Error("ended tasks still have their places in line")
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

// checkFirings requires that every firing that the store accepted has run. The others
// were skipped behind an unfinished run, or came while the store could not be reached.
func (c *cluster) checkFirings(db *sql.DB, began, calm time.Time) {
	const offered = `SELECT due_ns / 1000000000 FROM poolhouse.poolhouse_firing WHERE due_ns < $1`
	for _, text := range c.query(db, offered+` AND NOT skipped`, calm.Add(-margin).UnixNano()) {
		second, err := strconv.ParseInt(text, 10, 64)
		c.check(err)
		if w := (work{Second: second}); !c.history.hasFinished(w) {
			c.t.Errorf("%v was accepted by the store, and never finished", w)
			break
		}
	}
	seconds := int(calm.Sub(began).Seconds())
	if count := len(c.query(db, offered, calm.UnixNano())); count < seconds/3 {
		c.t.Errorf("the schedule fired only %d times in %d s", count, seconds)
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
	var slowest work
	for w, runs := range h.runs {
		repeats += len(runs) - 1
		for i, r := range runs[:len(runs)-1] {
			for _, f := range h.causesOf(r) {
				if wait := runs[i+1].began.Sub(f.began); f.kind == kill && wait > longestWait {
					longestWait, slowest = wait, w
				}
			}
		}
	}
	firings := h.firings()
	c.t.Logf("%d tasks stored, %d with keys, at most %d starts in 2 s, %d firings in %d s, %d faults, %d repeats",
		len(h.stored), len(h.keyed), h.mostStarts(), len(firings), firings[len(firings)-1]-firings[0]+1, len(h.faults), repeats)
	// This is no target, because the next faults also hit the replicas that would restart it.
	c.t.Logf("the slowest restart after a kill took %v, for %v: %v", longestWait.Round(time.Second/10), slowest, h.runs[slowest])
	if repeats == 0 {
		c.t.Error("no fault hit a running task, so this run proves nothing")
	}
}
