// Command durable shows that stored tasks survive kill -9. It queues mail, starts a
// worker process, kills it, starts another, and checks that every mail was sent.
//
// It needs nothing installed, since its store is a temporary SQLite file. With
// -store postgres://… three workers share the mail, and the tables are left in the
// schema poolhouse_example.
//
// The parts to copy are worker.go, pools.yaml and the function queue.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/registry"
)

func main() {
	store := flag.String("store", "", "keep the tasks at this `URL`, such as postgres://user:password@host/database (default: a temporary SQLite file)")
	worker := flag.Bool("worker", false, "only send the mail that is stored at $DATABASE_URL, until SIGTERM")
	flag.Parse()
	if err := run(*store, *worker); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(store string, worker bool) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	}
	if store == "" && !worker {
		dir, err := os.MkdirTemp("", "poolhouse-example-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		store = "sqlite:" + filepath.Join(dir, "poolhouse.db")
	}
	if store != "" {
		// pools.yaml reads this variable, and the workers inherit it.
		if err := os.Setenv("DATABASE_URL", store); err != nil {
			return err
		}
	}
	cfg, err := config.Parse(poolsYAML)
	if err != nil {
		return err
	}
	log, err := zap.NewDevelopment(zap.IncreaseLevel(zap.WarnLevel), zap.WithCaller(false), zap.AddStacktrace(zap.FatalLevel))
	if err != nil {
		return err
	}
	if worker {
		work(cfg, log)
		return nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	orders := newOrders(200)
	if err := queue(ctx, cfg, log, orders); err != nil {
		return err
	}
	fmt.Printf("Queued %d mails.\n", len(orders))
	if strings.HasPrefix(store, "sqlite:") {
		return demonstrate(ctx, orders, 1)
	}
	return demonstrate(ctx, orders, 3)
}

// queue stores a receipt for each order. It needs no handler, and shows the use
// without fx. Inside an fx application, the call of Run is all that it takes.
func queue(ctx context.Context, cfg *config.Config, log *zap.Logger, orders []order) (err error) {
	pools, err := registry.New(cfg, registry.WithLogger(log))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pools.Shutdown(ctx)) }()
	if _, err := durable.Start(ctx, pools, drivers); err != nil {
		return err
	}
	for _, o := range orders {
		if err := sendReceipt.Run(async.WithRegistry(ctx, pools), o); err != nil {
			return err
		}
	}
	return nil
}
