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
	"sync/atomic"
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
	var running atomic.Int64
	_, err = durable.Start(replica.WithTiming(context.Background(), timing), pools, storetest.Drivers(),
		mail.Handle(func(ctx context.Context, _ int) error {
			fmt.Println("started")
			<-ctx.Done()
			fmt.Println("cancelled")
			return nil // a result that must not count
		}),
		poison.Handle(func(context.Context, int) error {
			time.Sleep(aFewPolls)
			fmt.Println("poison beside", running.Load())
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}),
		neighbour.Handle(func(ctx context.Context, _ int) error {
			running.Add(1)
			defer running.Add(-1)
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
	return db.YAML("defaults: {durable: true, max: 2}, pools: {email: {}, other: {}}")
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
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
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
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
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
		g.open()
		awaitStored(t, store, 1, storage.Finished)
	})
}

func TestTaskThatKillsItsProcessRunsAloneAndThenFails(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store, s := db.Open(t), newService(t, twoPools(db)).start()
		testkit.NoError(t, errors.Join(poison.Run(s.ctx, 1), neighbour.Run(s.ctx, 1), neighbour.Run(s.ctx, 2)))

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
			return len(stored(t, store, storage.Failed, storage.Finished)) == 3
		})

		failed := stored(t, store, storage.Failed)
		testkit.Equal(t, "failed", fmt.Sprint(len(failed), failed[0].Name, failed[0].Crashes), "1poison5")
		testkit.Mentions(t, errors.New(failed[0].LastError), "died under it 5 times")
		poisons := slices.DeleteFunc(lines.await(t, 7), func(line string) bool { return line == "neighbour ended attempt 1" })
		testkit.Equal(t, "the last runs", fmt.Sprint(poisons[2:]), "[poison beside 0 poison beside 0 poison beside 0]")
	})
}

// sendSuspect stores a mail that has been through two crashes.
func (s *service) sendSuspect(db storetest.Database, n int) {
	s.t.Helper()
	testkit.NoError(s.t, mail.Run(s.ctx, n, durable.After(time.Hour)))
	db.Exec(s.t, `UPDATE {schema}river_job SET metadata = '{"crashes": 2}', state = 'available', scheduled_at = created_at WHERE state = 'scheduled'`)
}

// suspectWaits returns how long the replica has been ready to keep a suspect, each time.
func (s *service) suspectWaits() (waits []time.Duration) {
	for _, line := range s.logs.FilterMessageSnippet("must run alone").All() {
		waits = append(waits, line.ContextMap()["wait"].(time.Duration))
	}
	return waits
}

// startBusy starts a replica with room to spare, which runs mail n until the gate opens.
func startBusy(t *testing.T, db storetest.Database, n int) (*service, *gate) {
	t.Helper()
	g := newGate()
	s := start(t, db, "max: 4", mail.Handle(g.handle))
	testkit.NoError(t, mail.Run(s.ctx, n))
	g.started.await(t, 1)
	return s, g
}

func TestBusyReplicaLeavesASuspectToAnIdleOneAndGoesOn(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		busy, g := startBusy(t, db, 1)
		defer g.open()
		var ran seen[int]
		idle := start(t, db, "paused: true", mail.Handle(ran.handle))
		busy.sendSuspect(db, 2)
		busy.awaitLog("must run alone")
		idle.email().Resume()
		testkit.Equal(t, "on the idle replica", ran.await(t, 1)[0], 2)
		task := awaitStored(t, db.Open(t), 1, storage.Finished)[0]
		testkit.Equal(t, "attempts and crashes", fmt.Sprint(task.Attempts, task.Crashes), "1 2")

		idle.stop()
		testkit.NoError(t, mail.Run(busy.ctx, 3))
		testkit.Equal(t, "on the busy replica", fmt.Sprint(g.started.await(t, 2)), "[1 3]")
	})
}

func TestLoneBusyReplicaKeepsASuspectForLongerEachTime(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		s, g := startBusy(t, db, 1)
		s.sendSuspect(db, 2)
		testkit.NoError(t, mail.Run(s.ctx, 3))
		await(t, "a third wait", func() bool { return len(s.suspectWaits()) >= 3 })
		testkit.Equal(t, "waits", fmt.Sprint(s.suspectWaits()[:3]), "[0s 4s 8s]")
		g.open()
		testkit.Equal(t, "started", fmt.Sprint(g.started.await(t, 3)), "[1 2 3]")
	})
}

func TestSuspectRunsAloneAlthoughEveryReplicaIsKeptBusy(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		var beside seen[int64]
		var replicas []*service
		ended := make(chan struct{})
		defer close(ended)
		for range 2 {
			var running atomic.Int64
			s := newService(t, twoPools(db))
			replicas = append(replicas, s.start(
				mail.Handle(func(ctx context.Context, _ int) error { return beside.handle(ctx, running.Load()) }),
				neighbour.Handle(func(context.Context, int) error {
					running.Add(1)
					defer running.Add(-1)
					select {
					case <-time.After(7 * time.Second): // longer than the first offer and wait together
					case <-ended:
					}
					return nil
				})))
		}
		for n := range 100 { // more than the replicas can finish before the test gives up
			testkit.NoError(t, neighbour.Run(replicas[0].ctx, n))
		}
		awaitStored(t, db.Open(t), 4, storage.Running)
		replicas[0].sendSuspect(db, 1)
		testkit.Equal(t, "tasks beside the suspect", beside.await(t, 1)[0], 0)
	})
}

func TestSuspectWaitsForItsNeighboursAndTheLogSaysWhyNothingIsFetched(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		s, g := startBusy(t, db, 1)
		s.sendSuspect(db, 2)
		s.awaitLog("must run alone")
		testkit.NoError(t, mail.Run(s.ctx, 3))
		time.Sleep(aFewPolls)
		testkit.Equal(t, "started during the wait", fmt.Sprint(g.started.all()), "[1]")
		g.open()
		testkit.Equal(t, "started", fmt.Sprint(g.started.await(t, 3)), "[1 2 3]")
	})
}

func TestSuspectThatWasStillWaitingIsNotBlamedForACrash(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store, s, route := db.Open(t), start(t, db, "max: 1"), []storage.Route{{Pool: "email", Name: "mail"}}
		s.send(1)
		db.Exec(t, `UPDATE {schema}river_job SET metadata = '{"crashes": 4}'`)
		_, err := store.Claim(t.Context(), "dead#1", route, 1)
		testkit.NoError(t, err)
		testkit.Equal(t, "crashes", awaitStored(t, store, 1, storage.Due)[0].Crashes, 4)
	})
}

func TestReplicaHandsBackATaskWhoseFetchItNeverHeardOf(t *testing.T) {
	storetest.OnBoth(t, func(t *testing.T, db storetest.Database) {
		store, s, route := db.Open(t), start(t, db, "max: 1"), []storage.Route{{Pool: "email", Name: "mail"}}
		s.send(1)
		id := s.logs.FilterFieldKey("replica").All()[0].ContextMap()["replica"].(string)
		_, err := store.Claim(t.Context(), storage.Token(id, 99), route, 1)
		testkit.NoError(t, err)
		task := awaitStored(t, store, 1, storage.Due)[0]
		testkit.Equal(t, "attempts and crashes", task.Attempts+task.Crashes, 0)
	})
}
