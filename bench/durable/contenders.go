package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/registry"
)

type contender struct {
	name string
	// start creates the tables and calls handle for each task. If that is nil, the
	// service only stores tasks.
	start func(ctx context.Context, url string, workers int, handle func()) (*service, error)
}

var (
	poolhouse    = contender{"poolhouse", startPoolhouse}
	defaultRiver = bareRiver("River's defaults", river.Config{})
	// River fetches at most once in each cooldown, which is 100 ms by default.
	tunedRiver = bareRiver("tuned River", river.Config{FetchCooldown: 5 * time.Millisecond, FetchPollInterval: 100 * time.Millisecond})
)

// service is a contender that has started.
type service struct {
	store func(context.Context) error
	stop  func() error
	pools *registry.Registry // nil for River
}

func (s *service) stopAfter(do func() error) error { return errors.Join(do(), s.stop()) }

// receipt is every task's argument.
type receipt struct {
	Order int    `json:"order"`
	To    string `json:"to"`
}

func (receipt) Kind() string { return "send-receipt" }

var (
	someReceipt = receipt{Order: 1234, To: "customer@example.com"}
	sendReceipt = durable.Define[receipt]("email", someReceipt.Kind())
)

func startPoolhouse(ctx context.Context, url string, workers int, handle func()) (*service, error) {
	var handlers []durable.Handler
	if handle != nil {
		handlers = append(handlers, sendReceipt.Handle(func(context.Context, receipt) error { handle(); return nil }))
	}
	return startReplica(ctx, url, fmt.Sprint("max: ", workers), handlers...)
}

// startReplica takes more settings for its pool.
func startReplica(ctx context.Context, url, settings string, handlers ...durable.Handler) (*service, error) {
	cfg, err := config.Parse(fmt.Appendf(nil, "executors: {store: %q, storeSchema: public, pools: {email: {core: 1, durable: true, %s}}}", url, settings))
	if err != nil {
		return nil, err
	}
	log, err := zap.NewProduction(zap.IncreaseLevel(zap.WarnLevel))
	if err != nil {
		return nil, err
	}
	pools, err := registry.New(cfg, registry.WithLogger(log))
	if err != nil {
		return nil, err
	}
	_, err = durable.Start(ctx, pools, []durable.Driver{sqlite.Driver(), postgres.Driver()}, handlers...)
	return &service{
		store: func(ctx context.Context) error { return sendReceipt.Run(async.WithRegistry(ctx, pools), someReceipt) },
		stop:  func() error { return pools.Shutdown(context.Background()) },
		pools: pools,
	}, err
}

func bareRiver(name string, settings river.Config) contender {
	return contender{name, func(ctx context.Context, url string, workers int, handle func()) (*service, error) {
		cfg := settings
		cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
		if handle != nil {
			cfg.Queues = map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}}
			cfg.Workers = river.NewWorkers()
			river.AddWorker(cfg.Workers, river.WorkFunc(func(context.Context, *river.Job[receipt]) error { handle(); return nil }))
		}
		if strings.HasPrefix(url, "sqlite:") {
			db, err := openDatabase(url)
			if err != nil {
				return nil, err
			}
			return startRiver(ctx, riversqlite.New(db.DB), &cfg, db.Close)
		}
		pool, err := pgxpool.New(ctx, url+"&pool_max_conns=10") // as many as poolhouse opens
		if err != nil {
			return nil, err
		}
		return startRiver(ctx, riverpgxv5.New(pool), &cfg, func() error { pool.Close(); return nil })
	}}
}

func startRiver[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], cfg *river.Config, disconnect func() error) (*service, error) {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: cfg.Logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	client, err := river.NewClient(driver, cfg)
	if err != nil {
		return nil, err
	}
	s := &service{stop: disconnect, store: func(ctx context.Context) error {
		_, err := client.Insert(ctx, someReceipt, nil)
		return err
	}}
	if cfg.Workers == nil {
		return s, nil
	}
	s.stop = func() error { return errors.Join(client.Stop(context.Background()), disconnect()) }
	return s, client.Start(ctx)
}
