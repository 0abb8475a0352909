package durable_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/internal/replica"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
	"github.com/poolhouse/poolhouse/schedule"
)

// states lists "args state attempts" for each stored task, oldest first.
func states(t *testing.T, store storage.Engine) (text string) {
	for _, task := range stored(t, store) {
		text = fmt.Sprintf("[%s %s %d]%s", task.Args, task.State, task.Attempts, text)
	}
	return text
}

func TestDrainFinishesWhatItCanAndHandsBackTheRest(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		const finishes, endsEarly, outlasts, ignoresCancel, unstarted, followUp = 1, 2, 3, 4, 5, 6
		var started seen[int]
		store, s := db.Open(t), start(t, db, "max: 4, awaitTermination: 5s", mail.Handle(func(ctx context.Context, n int) error {
			started.add(n)
			<-executor.Stopping(ctx)
			switch n {
			case finishes:
				return mail.Run(ctx, followUp)
			case endsEarly:
				return executor.ErrShutdown
			case ignoresCancel:
				<-t.Context().Done()
			}
			<-ctx.Done()
			return errors.New("interrupted") // whatever the error, a cancelled task goes back
		}))
		s.send(unstarted)
		started.await(t, 4)
		s.stop()
		testkit.Equal(t, "tasks", states(t, store), "[1 finished 1][2 due 0][3 due 0][4 running 1][5 due 0][6 due 0]")
		s.expectNoLoss()
	})
}

// startStubborn stops a replica whose mail ignores its cancellation, and returns when the gate opens.
func startStubborn(t *testing.T, db storetest.Database, lease replica.Timing) *gate {
	g, s := newGate(), newService(t, emailPool(db, "awaitTermination: 50ms"))
	s.ctx = replica.WithTiming(s.ctx, lease)
	s.start(mail.Handle(func(ctx context.Context, n int) error { return g.handle(context.WithoutCancel(ctx), n) })).send(1)
	g.started.await(t, 1)
	s.stop()
	lines := s.logs.FilterMessageSnippet("has ignored its cancellation").All()
	testkit.Equal(t, "the drain's line", fmt.Sprint(lines[0].ContextMap()), "map[id:1 pool:email task:mail]")
	return g
}

func TestTaskThatIgnoresTheDrainStaysItsReplicasUntilItReturns(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		var ran seen[int]
		g := startStubborn(t, db, timing)
		start(t, db, "max: 1", mail.Handle(ran.handle))
		time.Sleep(timing.Patience + 2*timing.Beat)
		g.open()
		awaitStored(t, db.Open(t), 1, storage.Finished)
		testkit.Equal(t, "runs on the other replica", len(ran.all()), 0)
	})
}

func TestTaskThatIgnoresTheDrainGoesBackAfterTheLeaseWithoutACrash(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		defer startStubborn(t, db, shortLease).open()
		newService(t, emailPool(db, "max: 1")).withShortLease().start(mail.Handle(new(seen[int]).handle))
		task := awaitStored(t, db.Open(t), 1, storage.Finished)[0]
		testkit.Equal(t, "attempts and crashes", fmt.Sprint(task.Attempts, task.Crashes), "1 0")
	})
}

func TestTaskThatOutlastsEveryDeployHoldsUpNoOtherAndIsNamed(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		g := newGate()
		var ran seen[int]
		start(t, db, "max: 1").send(4)
		for deploy := 1; deploy <= 3; deploy++ {
			s := start(t, db, "max: 1, awaitTermination: 50ms", mail.Handle(func(ctx context.Context, n int) error {
				if ran.add(n); n > 1 {
					return nil
				}
				return g.handle(ctx, executor.Attempt(ctx))
			}))
			g.started.await(t, deploy)
			s.stop()
			if deploy == 3 {
				s.awaitLog("keeps being interrupted, and may never finish; split it up, or raise its pool's awaitTermination map[id:1 interruptions:3")
			} else {
				testkit.Equal(t, "early warnings", s.logs.FilterMessageSnippet("interrupted").Len(), 0)
			}
		}
		testkit.Equal(t, "starts, and the long task's attempts", fmt.Sprint(ran.all(), g.started.all()), "[1 2 3 4 1 1] [1 1 1]")
	})
}

func TestDrainHandsBackAQueuedTaskAtOnce(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		first, second := newGate(), newGate()
		store, s := db.Open(t), start(t, db, "max: 1, awaitTermination: 1m", mail.Handle(new(seen[int]).handle))
		// Closures fill the pool and keep it moving, so the stored task is fetched and then waits.
		for _, g := range []*gate{first, second} {
			testkit.NoError(t, async.RunContext(s.ctx, "email", func(ctx context.Context) error { return g.handle(ctx, 0) }))
		}
		s.send(1)
		first.open()
		awaitStored(t, store, 1, storage.Running)

		drained := make(chan error)
		go func() { drained <- s.pools.Drain(t.Context()) }()
		testkit.Equal(t, "attempts", awaitStored(t, store, 1, storage.Due)[0].Attempts, 0)
		second.open()
		testkit.NoError(t, <-drained)
		s.expectNoLoss()
	})
}

// mailer is a dependency with hooks, which runs a task from each of them.
type mailer struct{ events seen[string] }

func (m *mailer) provide(lc fx.Lifecycle, pools *registry.Registry) *mailer {
	hook := func(event string, n int) func(context.Context) error {
		return func(ctx context.Context) error {
			err := mail.Run(async.WithRegistry(ctx, pools), n)
			time.Sleep(aFewPolls)
			m.events.add(event)
			return err
		}
	}
	lc.Append(fx.Hook{OnStart: hook("started", 1), OnStop: hook("stopped", 3)})
	return m
}

func newApp(t *testing.T, yaml string, options ...fx.Option) *fx.App {
	return fx.New(fx.NopLogger, fx.Supply(zap.NewNop()), lifecycle.Module(parse(t, yaml), lifecycle.WithoutGlobal()), fx.Options(options...))
}

func TestInFxTasksRunOnlyWhileTheirDependenciesDo(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		m := new(mailer)
		var pools *registry.Registry
		app := newApp(t, emailPool(db, "max: 2, awaitTermination: 3s"),
			durable.Module(storetest.Drivers()...), fx.Provide(m.provide), fx.Populate(&pools),
			durable.Provide(func(m *mailer) durable.Handler {
				return mail.Handle(func(ctx context.Context, n int) error {
					m.events.add(fmt.Sprint("run ", n))
					defer m.events.add(fmt.Sprint("end ", n))
					if <-executor.Stopping(ctx); n == 2 {
						<-ctx.Done()
					}
					return ctx.Err()
				})
			}))
		ctx := replica.WithTiming(async.WithRegistry(t.Context(), pools), timing)
		testkit.Mentions(t, mail.Run(ctx, 0), "not open yet")
		testkit.NoError(t, app.Start(ctx))
		m.events.await(t, 2)
		testkit.NoError(t, mail.Run(ctx, 2))
		m.events.await(t, 3)
		testkit.NoError(t, app.Stop(ctx))

		testkit.Equal(t, "events", fmt.Sprint(m.events.all()), "[started run 1 run 2 end 1 end 2 stopped]")
		testkit.Equal(t, "tasks", states(t, db.Open(t)), "[1 finished 1][2 due 0][3 due 0]")
	})
}

func TestInFxTasksInMemoryEndBeforeTheirDependenciesStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events seen[string]
		var pools *registry.Registry
		app := newApp(t, "executors: {pools: {email: {max: 1, retry: {attempts: 2, jitter: 0}}}}", durable.Module(), fx.Populate(&pools),
			durable.Provide(func(lc fx.Lifecycle) durable.Handler {
				lc.Append(fx.StopHook(func() { events.add("stopped") }))
				return mail.Handle(func(ctx context.Context, _ int) error {
					<-executor.Stopping(ctx)
					if events.add("ran"); executor.Attempt(ctx) == 1 {
						return errors.Join(errors.New("once more"), mail.Run(ctx, 3, durable.After(time.Hour)))
					}
					return nil
				})
			}))
		ctx, began := async.WithRegistry(t.Context(), pools), time.Now()
		testkit.NoError(t, errors.Join(app.Start(ctx), mail.Run(ctx, 1), mail.Run(ctx, 2, durable.After(time.Hour))))
		testkit.Equal(t, "the delayed tasks are lost work", errors.Is(app.Stop(ctx), registry.ErrWorkLost), true)
		testkit.Equal(t, "events", fmt.Sprint(events.all()), "[ran ran stopped]")
		testkit.Equal(t, "the stop took one backoff", time.Since(began).Round(time.Second), time.Second)
	})
}

var audit = durable.Define[int]("audit", "audit")

// startInMemory starts an application that has a stop hook.
func startInMemory(t *testing.T, pools string, handlers ...durable.Handler) (*fx.App, context.Context) {
	var ctx context.Context
	options := []fx.Option{fx.Invoke(func(lc fx.Lifecycle, pools *registry.Registry) {
		ctx = async.WithRegistry(t.Context(), pools)
		lc.Append(fx.StopHook(func() {}))
	})}
	for _, handler := range handlers {
		options = append(options, durable.Provide(func(*zap.Logger) durable.Handler { return handler }))
	}
	app := newApp(t, "executors: {default: email, pools: "+pools+"}", append(options, durable.Module(), schedule.Module())...)
	testkit.NoError(t, app.Start(t.Context()))
	return app, ctx
}

func TestInFxAFollowUpOnAPoolWithAShortWaitIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts seen[int]
		app, ctx := startInMemory(t, "{email: {}, audit: {awaitTermination: 2s, retry: {attempts: 2, backoff: 50ms}}}",
			mail.Handle(func(ctx context.Context, _ int) error {
				time.Sleep(3 * time.Second)
				defer time.Sleep(time.Second)
				return audit.Run(ctx, 1)
			}),
			audit.Handle(func(ctx context.Context, _ int) error {
				if attempts.add(executor.Attempt(ctx)); executor.Attempt(ctx) == 1 {
					return errors.New("once more")
				}
				return nil
			}))
		testkit.NoError(t, errors.Join(mail.Run(ctx, 1), app.Stop(ctx)))
		testkit.Equal(t, "attempts", fmt.Sprint(attempts.all()), "[1 2]")
	})
}

func TestInFxAMissingPieceFailsTheStartAndIsNamed(t *testing.T) {
	provide := durable.Provide(func(*zap.Logger) durable.Handler { return mail.Handle(new(seen[int]).handle) })
	for want, options := range map[string][]fx.Option{
		"add durable.Module(":  nil,
		"would never run":      {provide},
		"pass sqlite.Driver()": {durable.Module(postgres.Driver(), durable.Driver{})},
		"two handlers":         {durable.Module(storetest.Drivers()...), provide, provide},
		"nil function":         {durable.Provide[*zap.Logger](nil)},
	} {
		testkit.Mentions(t, newApp(t, emailPool(storetest.SQLite(t), "max: 1"), options...).Start(t.Context()), want)
	}
}
