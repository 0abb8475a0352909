//go:build unix

package durable_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/replica"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

// childVariable holds the configuration with which the test binary acts as a replica.
const childVariable = "POOLHOUSE_TEST_REPLICA"

var (
	poison    = durable.Define[int]("email", "poison")
	neighbour = durable.Define[int]("other", "neighbour")
)

func init() {
	if yaml := os.Getenv(childVariable); yaml != "" {
		runChild(yaml)
	}
}

// runChild prints what its handlers do, until its standard input closes.
func runChild(yaml string) {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	cfg, err := config.Parse([]byte(yaml))
	must(err)
	pools, err := registry.New(cfg)
	must(err)
	_, err = durable.Start(replica.WithTiming(context.Background(), timing), pools, storetest.Drivers(),
		mail.Handle(func(ctx context.Context, _ int) error {
			fmt.Println("started")
			<-ctx.Done()
			fmt.Println("cancelled")
			return nil // a result that must not count
		}),
		poison.Handle(func(context.Context, int) error {
			time.Sleep(aFewPolls)
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}),
		neighbour.Handle(func(ctx context.Context, _ int) error {
			time.Sleep(3 * aFewPolls)
			fmt.Println("neighbour ended attempt", executor.Attempt(ctx))
			return nil
		}))
	must(err)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

type child struct {
	*os.Process
	lines  *seen[string]
	exited chan struct{}
}

func twoPools(db storetest.Database) string {
	return db.YAML("defaults: {durable: true, max: 8}, pools: {email: {}, other: {}}")
}

func startChild(t *testing.T, db storetest.Database, lines *seen[string]) child {
	t.Helper()
	command := exec.CommandContext(t.Context(), os.Args[0])
	command.Env = append(os.Environ(), childVariable+"="+twoPools(db))
	_, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	testkit.NoError(t, errors.Join(inputErr, outputErr, command.Start()))
	c := child{command.Process, lines, make(chan struct{})}
	go func() {
		defer close(c.exited)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			lines.add(scanner.Text())
		}
		_ = command.Wait() // every child is killed
	}()
	t.Cleanup(func() { <-c.exited })
	return c
}

// ageHeartbeats ends the leases of children that are dead or frozen, to save the wait.
// Their last heartbeats may still be on their way, so the caller repeats it.
func ageHeartbeats(t *testing.T, db storetest.Database, children ...child) {
	t.Helper()
	var names []string
	for _, c := range children {
		names = append(names, fmt.Sprintf("id LIKE '%%-%d-________'", c.Pid))
	}
	if len(names) > 0 {
		db.Exec(t, `UPDATE {schema}poolhouse_replica SET seen_ms = 0 WHERE `+strings.Join(names, " OR "))
	}
}

func TestRealLeaseRestartsADeadReplicasTasksWithin30Seconds(t *testing.T) {
	realTiming := replica.TimingOf(t.Context())
	// The slowest case is a replica that starts just as the dead one's lease ends.
	if slowest := realTiming.Lease + realTiming.Patience + 2*realTiming.Beat; slowest > 30*time.Second {
		t.Errorf("a restart can take %v", slowest)
	}
}

func TestKilledReplicasTaskRestartsAndALiveOnesNever(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		c := startChild(t, db, new(seen[string]))
		var attempts seen[int]
		s := newService(t, emailPool(db, "paused: true")).withShortLease().
			start(mail.Handle(func(ctx context.Context, _ int) error { return attempts.handle(ctx, executor.Attempt(ctx)) }))
		s.send(1)
		c.lines.await(t, 1)
		s.email().Resume()
		time.Sleep(shortLease.Lease + 4*shortLease.Beat)
		testkit.Equal(t, "runs while the first replica lives", len(attempts.all()), 0)

		testkit.NoError(t, c.Kill())
		testkit.Equal(t, "attempt", attempts.await(t, 1)[0], 1)
		testkit.Equal(t, "crashes", awaitStored(t, db.Open(t), 1, storage.Finished)[0].Crashes, 1)
		s.awaitLog("a replica has died")
	})
}

func TestFrozenReplicaCancelsItsLostTaskAndItsResultDoesNotCount(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		g, store, c := newGate(), db.Open(t), startChild(t, db, new(seen[string]))
		s := start(t, db, "paused: true", mail.Handle(g.handle))
		s.send(1)
		c.lines.await(t, 1)

		// On SQLite, a process that froze with the write lock would stop all the others.
		lock, err := db.SQL(t).BeginTx(t.Context(), nil)
		testkit.NoError(t, err)
		testkit.NoError(t, c.Signal(syscall.SIGSTOP))
		time.Sleep(aFewPolls)
		testkit.NoError(t, lock.Rollback())
		s.email().Resume()
		await(t, "the task to move", func() bool {
			ageHeartbeats(t, db, c)
			return len(g.started.all()) > 0
		})

		testkit.NoError(t, c.Signal(syscall.SIGCONT))
		testkit.Equal(t, "the frozen replica's task", c.lines.await(t, 2)[1], "cancelled")
		time.Sleep(2 * timing.Beat)
		testkit.Equal(t, "after the late result", states(t, store), "[1 running 1]")
		await(t, "the crash to be taken back", func() bool { return stored(t, store)[0].Crashes == 0 })
		g.open()
		awaitStored(t, store, 1, storage.Finished)
	})
}

func TestTaskThatKillsItsProcessFailsAndNoNeighbourWithIt(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const healthy = 50
		store, s := db.Open(t), newService(t, twoPools(db)).start()
		for n := range healthy {
			if n == 3 {
				testkit.NoError(t, poison.Run(s.ctx, 1))
			}
			testkit.NoError(t, neighbour.Run(s.ctx, n))
		}

		var lines seen[string]
		var dead []child
		c := startChild(t, db, &lines)
		await(t, "every task to end", func() bool {
			select {
			case <-c.exited:
				dead, c = append(dead, c), startChild(t, db, &lines)
			default:
			}
			ageHeartbeats(t, db, dead...)
			time.Sleep(aFewPolls)
			return len(stored(t, store, storage.Failed, storage.Finished)) == healthy+1
		})

		failed := stored(t, store, storage.Failed)
		testkit.Equal(t, "failed", fmt.Sprint(len(failed), failed[0].Name, failed[0].Crashes, len(dead)), "1poison7 7")
		testkit.Mentions(t, errors.New(failed[0].LastError), "died under it 7 times")
		testkit.Equal(t, "a neighbour used an attempt", slices.Contains(lines.all(), "neighbour ended attempt 2"), false)
	})
}

// sendSuspects stores mails with the numbers 1 to count, which have been through that many crashes.
func (s *service) sendSuspects(db storetest.Database, count, crashes int) {
	s.t.Helper()
	s.send(count)
	db.Exec(s.t, fmt.Sprintf(`UPDATE {schema}river_job SET metadata = '{"crashes": %d}' WHERE attempt = 0`, crashes))
}

func TestFewerSuspectsRunTogetherAfterEachCrashAndOtherTasksRunBesideThem(t *testing.T) {
	for crashes, together := range map[int]int{1: 14, 2: 8, 3: 2, 4: 1} {
		t.Run(fmt.Sprint(crashes), func(t *testing.T) {
			storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
				var others seen[int]
				g, store, note := newGate(), db.Open(t), durable.Define[int]("email", "note")
				s := start(t, db, "max: 16, paused: true", mail.Handle(g.handle), note.Handle(others.handle))
				s.sendSuspects(db, 14, crashes)
				for n := range 10 {
					testkit.NoError(t, note.Run(s.ctx, n))
				}
				s.email().Resume()
				others.await(t, 10)
				awaitStored(t, store, 14-together, storage.Due) // where another replica can take them
				testkit.Equal(t, "suspects that run", len(g.started.await(t, together)), together)
				g.open()
				awaitStored(t, store, 24, storage.Finished)
			})
		})
	}
}

func TestIsolatedSuspectKeepsOutThoseOfOtherPools(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		g, web := newGate(), newService(t, twoPools(db)).start()
		web.sendSuspects(db, 1, 4)
		s := newService(t, db.YAML("defaults: {durable: true}, pools: {email: {}, other: {paused: true}}")).
			start(mail.Handle(g.handle), neighbour.Handle(ran.handle))
		g.started.await(t, 1)
		other, err := s.pools.Get("other")
		testkit.NoError(t, err)
		testkit.NoError(t, neighbour.Run(web.ctx, 1))
		db.Exec(t, `UPDATE {schema}river_job SET metadata = '{"crashes": 2}' WHERE queue = 'other'`)
		testkit.NoError(t, neighbour.Run(web.ctx, 2))
		other.Resume()
		testkit.Equal(t, "ran beside it", ran.await(t, 1)[0], 2)
		time.Sleep(aFewPolls)
		testkit.Equal(t, "tasks that ran beside it", len(ran.all()), 1)
		g.open()
		ran.await(t, 2)
	})
}

func TestSuspectThatHadNotStartedIsNotBlamedForACrash(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, s, route := db.Open(t), start(t, db, "max: 1"), []storage.Route{{Pool: "email", Name: "mail"}}
		s.sendSuspects(db, 1, 6)
		_, err := store.Claim(t.Context(), storetest.Fetch("dead#1", route, 1))
		testkit.NoError(t, err)
		testkit.Equal(t, "crashes", awaitStored(t, store, 1, storage.Due)[0].Crashes, 6)
	})
}

func TestReplicaHandsBackATaskWhoseFetchItNeverHeardOf(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, s, route := db.Open(t), start(t, db, "max: 1"), []storage.Route{{Pool: "email", Name: "mail"}}
		s.send(1)
		id := s.logs.FilterFieldKey("replica").All()[0].ContextMap()["replica"].(string)
		_, err := store.Claim(t.Context(), storetest.Fetch(storage.Token(id, 99), route, 1))
		testkit.NoError(t, err)
		task := awaitStored(t, store, 1, storage.Due)[0]
		testkit.Equal(t, "attempts and crashes", task.Attempts+task.Crashes, 0)
	})
}
