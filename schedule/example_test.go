package schedule_test

import (
	"context"
	"fmt"
	"log"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
	"github.com/poolhouse/poolhouse/schedule"
)

func ExampleJob() {
	cfg, err := config.Parse([]byte(`
executors:
  pools:
    maintenance: {max: 1}
  schedules:
    poll: {fixedDelay: 5m, pool: maintenance}
`))
	if err != nil {
		log.Fatal(err)
	}
	fx.New(
		lifecycle.Module(cfg),
		schedule.Module(),
		schedule.Job("poll", func(app fx.Shutdowner) executor.Task {
			return func(ctx context.Context) error {
				fmt.Println("polling on", executor.WorkerName(ctx))
				return app.Shutdown()
			}
		}),
		fx.Supply(zap.NewNop()),
		fx.NopLogger,
	).Run()
	// Output: polling on maintenance-1
}

func ExampleScheduler_RunNow() {
	cfg, err := config.Parse([]byte(`
executors:
  default: maintenance
  pools:
    maintenance: {max: 1}
  schedules:
    cleanup: {cron: "0 30 2 * * *", zone: Europe/Berlin}
`))
	if err != nil {
		log.Fatal(err)
	}
	pools, err := registry.New(cfg, registry.WithLogger(zap.NewNop()))
	if err != nil {
		log.Fatal(err)
	}
	finish := make(chan struct{})
	scheduler, err := schedule.Start(pools, map[string]executor.Task{
		"cleanup": func(context.Context) error { <-finish; return nil },
	})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(scheduler.RunNow("cleanup"))
	fmt.Println(scheduler.RunNow("cleanup"))
	close(finish)
	fmt.Println(pools.Shutdown(context.Background()))
	// Output:
	// <nil>
	// schedule "cleanup": the last run is still under way
	// <nil>
}
