// Command shop is a small HTTP service whose background work survives kill -9. It
// keeps no table about its tasks, and prints the commands to try when it starts.
//
//	orders.go   an order, its receipt and its webhooks in one transaction
//	webhooks.go deliveries in order for each endpoint
//	carts.go    a reminder that moves and is withdrawn
//	imports.go  a batch with progress and a closing mail
//	exports.go  a long task that resumes where it was killed
//
// It needs nothing installed, since its database is the SQLite file shop.db. For
// replicas on PostgreSQL, start each with addresses of its own:
//
//	export DATABASE_URL=postgres://user:password@host/database
//	go run ./examples/shop
//	go run ./examples/shop -listen 127.0.0.1:8090 -status 127.0.0.1:8091
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"

	"github.com/poolhouse/poolhouse/admin"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/lifecycle"
)

//go:embed pools.yaml
var builtInPools []byte

// The store's URL chooses among these.
var drivers = []durable.Driver{sqlite.Driver(), postgres.Driver()}

type flags struct {
	listen, status string
	webhooks       endpoints
}

func main() {
	f := flags{webhooks: endpoints{}}
	flag.StringVar(&f.listen, "listen", "127.0.0.1:8080", "serve the shop on this `address`")
	flag.StringVar(&f.status, "status", "127.0.0.1:8081", "serve the status page, which is private, on this `address`")
	flag.Func("webhook", "send each order to this endpoint, given as `name=URL`; may be repeated (default: the shop's own /receiver)", f.webhooks.add)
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
	cfg, err := config.Parse(builtInPools)
	if err != nil {
		return err
	}
	public, err := listen(f.listen)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	private, err := listen(f.status)
	if err != nil {
		return fmt.Errorf("-status: %w", err)
	}
	if len(f.webhooks) == 0 {
		f.webhooks["self"] = public.url() + "/receiver"
	}

	lifecycle.Run(cfg,
		durable.Module(drivers...),
		durable.ProvideAll((*shop).handlers),
		admin.Module(),

		fx.Supply(cfg, f.webhooks, slog.New(slog.NewTextHandler(os.Stderr, nil))),
		fx.Provide(openDatabase, newShop),
		fx.WithLogger(quietFxLogger),
		fx.Invoke(func(lc fx.Lifecycle, s *shop, status *admin.Handler) {
			lc.Append(private.serve(status, s.log))
			lc.Append(public.serve(s.routes(), s.log))
			lc.Append(fx.StartHook(func() { printTour(public.url(), private.url()) }))
		}),
	)
	return nil
}

// quietFxLogger leaves only fx's errors in the log.
func quietFxLogger(log *slog.Logger) fxevent.Logger {
	logger := &fxevent.SlogLogger{Logger: log}
	logger.UseLogLevel(slog.LevelDebug)
	return logger
}
