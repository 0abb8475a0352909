package durable_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/lifecycle"
)

type Order struct{ ID int }

var SendReceipt = durable.Define[Order]("email", "send-receipt")

type Mailer struct{ sent chan Order }

func (m *Mailer) Send(_ context.Context, order Order) error {
	m.sent <- order
	return nil
}

// A task that one process stores is run by the next.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	cfg, err := config.Parse([]byte("executors: {pools: {email: {max: 16, durable: true, retry: 5}}}"))
	check(err)
	cfg.Store = "sqlite:" + filepath.Join(dir, "tasks.db")
	common := fx.Options(fx.NopLogger, fx.Supply(zap.NewNop()), lifecycle.Module(cfg), durable.Module(sqlite.Driver()))

	shop := fx.New(common)
	check(shop.Start(ctx))
	check(SendReceipt.Run(ctx, Order{ID: 7}))
	check(shop.Stop(ctx))

	mailer := &Mailer{sent: make(chan Order)}
	worker := fx.New(common, fx.Supply(mailer),
		durable.Provide(func(m *Mailer) durable.Handler { return SendReceipt.Handle(m.Send) }))
	check(worker.Start(ctx))
	fmt.Println("sent the receipt for order", (<-mailer.sent).ID)
	check(worker.Stop(ctx))
	// Output: sent the receipt for order 7
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
