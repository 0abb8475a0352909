package durable_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func inMemory(t *testing.T, settings string, handlers ...durable.Handler) *service {
	return newService(t, "executors: {pools: {email: {"+settings+"}}}").start(handlers...)
}

func TestWithoutADurablePoolNoDatabaseIsOpened(t *testing.T) {
	db := storetest.SQLite(t)
	s := newService(t, db.YAML("pools: {email: {}}")).start(mail.Handle(new(seen[int]).handle))
	s.send(1)
	_, err := os.Stat(db.File())
	testkit.Equal(t, "there is no file", errors.Is(err, os.ErrNotExist), true)
	testkit.Equal(t, "the snapshot's store", s.snapshot().Store, nil)

	testkit.Mentions(t, mail.Run(s.ctx, 1, durable.InTx(nil)), "InTx needs a store", "durable: true")
	testkit.Mentions(t, durable.Define[int]("email", "fax").Run(s.ctx, 1), "no handler", "durable.Provide")
}

func TestInMemoryAWaitForRoomEndsWithTheSubmittersContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		s := inMemory(t, "max: 1, queueCapacity: 0, policy: block", mail.Handle(g.handle))
		s.send(1)

		// The second is not merged into the first, which never gets in.
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		results := make(chan error)
		go func() { results <- mail.Run(ctx, 2, durable.Unique("k")) }()
		synctest.Wait()
		go func() { results <- mail.Run(s.ctx, 3, durable.Unique("k")) }()
		testkit.Equal(t, "the first timed out", errors.Is(<-results, context.DeadlineExceeded), true)
		g.open()
		testkit.NoError(t, <-results)
		synctest.Wait()
		testkit.Equal(t, "started", fmt.Sprint(g.started.all()), "[1 3]")
	})
}

func TestInMemoryARefusedTaskKeepsNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		s := inMemory(t, "max: 1, queueCapacity: 0", mail.Handle(g.handle))
		s.send(1)
		for range 2 {
			testkit.Equal(t, "rejected", errors.Is(mail.Run(s.ctx, 2, durable.Unique("k")), executor.ErrRejected), true)
		}
		g.open()
	})
}

func TestInMemoryAFollowUpOnItsOwnFullPoolActsAsAClosureDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ran seen[int]
		s := inMemory(t, "max: 1, queueCapacity: 0, policy: caller-runs", mail.Handle(func(ctx context.Context, n int) error {
			if ran.add(n); n > 1 {
				return nil
			}
			testkit.Equal(t, "worker", executor.WorkerName(ctx), "email-1")
			return mail.Run(ctx, n+1, durable.Unique("k"))
		}))
		s.send(1)
		synctest.Wait()
		testkit.Equal(t, "ran", fmt.Sprint(ran.all()), "[1 2]")
		s.expectNoLoss()
	})
}

func TestInMemoryAReplacementMovesTheTaskAndNeedsNoRoom(t *testing.T) {
	for _, order := range []string{"fifo", "lifo", "priority", "fair"} {
		synctest.Test(t, func(t *testing.T) {
			var ran seen[string]
			began := time.Now()
			s := inMemory(t, "max: 1, queueCapacity: 1, order: "+order, mail.Handle(func(ctx context.Context, n int) error {
				return ran.handle(ctx, fmt.Sprint(n, " at ", time.Since(began)))
			}))
			for n, hours := range []time.Duration{1, 5, 2} {
				testkit.NoError(t, mail.Run(s.ctx, n, durable.Replace("k"), durable.After(hours*time.Hour)))
			}
			s.send(1, durable.Unique("k"))
			time.Sleep(9 * time.Hour)
			testkit.Equal(t, order, fmt.Sprint(ran.all()), "[2 at 2h0m0s]")
			s.expectNoLoss()
		})
	}
}

func TestInMemoryAStopDropsAUniqueTaskBehindARunningOne(t *testing.T) {
	for _, order := range []string{"fifo", "lifo", "priority", "fair"} {
		synctest.Test(t, func(t *testing.T) {
			s := inMemory(t, "max: 2, order: "+order, mail.Handle(newGate().handle))
			s.send(3, durable.Unique("k"))
			synctest.Wait()
			s.email().ShutdownNow()
			testkit.Equal(t, "drops under "+order, len(s.drops.all()), 1)
		})
	}
}

func TestInMemoryABlockedDuplicateIsMergedOnceItsTwinGetsIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		s := inMemory(t, "max: 1, queueCapacity: 1, policy: block", mail.Handle(g.handle))
		s.send(2)
		results := make(chan error, 2)
		for _, n := range []int{3, 4} {
			go func() { results <- mail.Run(s.ctx, n, durable.Replace("k"), durable.After(time.Hour)) }()
			synctest.Wait()
		}
		g.open()
		synctest.Wait()
		testkit.Equal(t, "calls that have returned", len(results), 2)
		time.Sleep(2 * time.Hour)
		testkit.Equal(t, "started", fmt.Sprint(g.started.all(), <-results, <-results), "[1 2 4] <nil> <nil>")
	})
}
