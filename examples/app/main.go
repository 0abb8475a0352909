// Command app is a small order service on fx and poolhouse.
//
// It retries a flaky mail server, keeps to a shipping partner's rate limit, and
// reports its progress on a schedule. All three are set in pools.yaml.
//
// With no flags it runs a demonstration: it takes a burst of orders, shuts down
// with work still queued, and reports what each pool did. With -listen it serves
// until SIGTERM:
//
//	POST /orders       takes an order; its receipt, audit record and shipment follow
//	GET  /quotes       asks three carriers at once
//	GET  /metrics      Prometheus metrics
//	GET  /debug/pools/ the status page
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/admin"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/metrics"
	"github.com/poolhouse/poolhouse/schedule"
)

//go:embed pools.yaml
var builtInPools []byte

type flags struct{ listen, config, store string }

func main() {
	var f flags
	flag.StringVar(&f.listen, "listen", "", "serve on this `address` until SIGTERM, instead of running the demonstration")
	flag.StringVar(&f.config, "config", "", "read the pools from this `file`, and follow its changes (default: the built-in pools.yaml)")
	flag.StringVar(&f.store, "store", "", "append the records to this `file` (default: a temporary one)")
	flag.Parse()
	if err := run(f); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(f flags) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	}
	cfg, reload, err := loadPools(f.config)
	if err != nil {
		return err
	}
	if f.listen == "" {
		f.listen = "127.0.0.1:0"
		return demonstrate(cfg, service(f), reload)
	}
	lifecycle.Run(cfg, service(f), reload)
	return nil
}

// loadPools also returns the option that follows the file's changes, if there is a file.
func loadPools(path string) (cfg *config.Config, reload fx.Option, err error) {
	if path == "" {
		cfg, err = config.Parse(builtInPools)
		return cfg, fx.Options(), err
	}
	cfg, err = config.Load(path)
	return cfg, lifecycle.Watch(), err
}

// service is what lifecycle.Run runs, and the part to copy.
func service(f flags) fx.Option {
	return fx.Options(
		lifecycle.Require("email", "shipping", "quotes"), // the names given to package async

		schedule.Module(),
		schedule.Job("progress", newProgressReport),
		metrics.Module(),
		admin.Module(),

		fx.Supply(f),
		fx.Provide(newLogger, prometheus.NewRegistry, newStore, newAuditor, newOrders, newServer),
		fx.WithLogger(quietFxLogger),
		fx.Invoke(func(*server) {}),
	)
}

func newLogger() (*zap.Logger, error) {
	cfg := zap.NewDevelopmentConfig()
	cfg.Level.SetLevel(zap.InfoLevel)
	cfg.DisableCaller, cfg.DisableStacktrace = true, true
	return cfg.Build()
}

// quietFxLogger leaves only fx's errors in the log.
func quietFxLogger(log *zap.Logger) fxevent.Logger {
	logger := &fxevent.ZapLogger{Logger: log}
	logger.UseLogLevel(zap.DebugLevel)
	return logger
}
