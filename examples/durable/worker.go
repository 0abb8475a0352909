package main

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/lifecycle"
)

//go:embed pools.yaml
var poolsYAML []byte

// The store's URL chooses among these. A real service lists only those that it uses.
var drivers = []durable.Driver{sqlite.Driver(), postgres.Driver()}

// order is stored as JSON, so its fields are exported.
type order struct {
	ID string `json:"id"`
}

var sendReceipt = durable.Define[order]("email", "send-receipt")

// work runs the service until it is told to stop.
func work(cfg *config.Config, log *zap.Logger) {
	lifecycle.Run(cfg,
		durable.Module(drivers...),
		durable.Provide(func(m *mailer) durable.Handler { return sendReceipt.Handle(m.send) }),

		fx.Supply(&mailer{delay: 200 * time.Millisecond}, log),
		fx.WithLogger(func() fxevent.Logger { return &fxevent.ZapLogger{Logger: log} }),
	)
}

// mailer stands in for a client of a mail provider.
type mailer struct{ delay time.Duration }

// send runs again if the process dies before the store knows that it has ended. A
// real mailer would give the order's ID to its provider as an idempotency key.
func (m *mailer) send(ctx context.Context, o order) error {
	select {
	case <-time.After(m.delay):
		_, err := fmt.Println(o.ID)
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
