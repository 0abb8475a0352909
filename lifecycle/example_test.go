package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func exampleConfig() *config.Config {
	cfg, err := config.Parse([]byte("executors.pools.email: {core: 4}"))
	check(err)
	return cfg
}

func ExampleModule() {
	type mailerParams struct {
		fx.In
		Pool *executor.Pool `name:"email"`
	}
	app := fx.New(
		fx.NopLogger,
		lifecycle.Module(exampleConfig()),
		fx.Invoke(func(p mailerParams) { fmt.Println("injected a pool of", p.Pool.Settings().Core) }),
	)
	check(app.Start(context.Background()))
	check(async.Run("email", func() { fmt.Println("mail sent") }))
	check(app.Stop(context.Background()))
	// Output:
	// injected a pool of 4
	// mail sent
}

func ExampleDrainBefore() {
	type store struct{}
	newStore := func(lc fx.Lifecycle) *store {
		lc.Append(fx.StopHook(func() { fmt.Println("store closed") }))
		return &store{}
	}
	runServer := func(lc fx.Lifecycle, _ *store) {
		lc.Append(fx.StopHook(func() error {
			fmt.Println("server stopping")
			return async.Run("email", func() { fmt.Println("last request's mail stored") })
		}))
	}

	app := fx.New(
		fx.NopLogger,
		lifecycle.Module(exampleConfig()),
		lifecycle.DrainBefore[*store](),
		fx.Provide(newStore),
		fx.Invoke(runServer),
	)
	check(app.Start(context.Background()))
	check(app.Stop(context.Background()))
	// Output:
	// server stopping
	// last request's mail stored
	// store closed
}

func ExampleStopTimeout() {
	cfg, err := config.Parse([]byte("executors.pools.email: {core: 4, awaitTermination: 20s}"))
	check(err)
	fmt.Println(fx.New(fx.NopLogger, lifecycle.Module(cfg), lifecycle.StopTimeout(cfg)).StopTimeout())
	// Output: 40s
}

func ExampleRequire() {
	fmt.Println(fx.New(fx.NopLogger, lifecycle.Module(exampleConfig()), lifecycle.Require("email", "sms")).Err())
	// Output: lifecycle.Require: unknown pool "sms"; the pools are email
}

// The error handler is built from something in the graph, here a logger.
func ExampleCustomize() {
	app := fx.New(
		fx.NopLogger,
		fx.Supply(log.New(os.Stdout, "alert: ", 0)),
		lifecycle.Module(exampleConfig()),
		lifecycle.Customize(func(alerts *log.Logger) registry.Option {
			return registry.WithPoolOptions(executor.WithErrorHandler(func(_ context.Context, task executor.TaskInfo, err error) {
				alerts.Printf("%s on %s: %v", task.Name, task.Pool, err)
			}))
		}),
	)
	check(app.Start(context.Background()))
	check(async.Run("email", func() error { return errors.New("bounced") }, executor.Name("send-receipt")))
	check(app.Stop(context.Background()))
	// Output: alert: send-receipt on email: bounced
}

func ExampleWatch() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "app.yaml")
	check(os.WriteFile(path, []byte("executors.pools.email: {core: 4, max: 16}"), 0o600))

	cfg, err := config.Load(path)
	check(err)
	logged := make(chan struct{}, 1)
	level := zap.NewAtomicLevel()
	logger := zap.NewExample(zap.IncreaseLevel(level), zap.Hooks(func(zapcore.Entry) error { logged <- struct{}{}; return nil }))
	app := fx.New(fx.NopLogger, fx.Supply(logger), lifecycle.Module(cfg), lifecycle.Watch(path))

	check(os.WriteFile(path, []byte("executors.pools.email: {core: 4, max: 50}"), 0o600))
	check(app.Start(context.Background()))
	<-logged                      // after about a second
	level.SetLevel(zap.WarnLevel) // leaves the drain's lines out of the output
	check(app.Stop(context.Background()))
	// Output:
	// {"level":"info","msg":"setting changed","pool":"email","setting":"max","old":"16","new":"50"}
}
