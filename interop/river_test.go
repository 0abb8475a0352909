package interop

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

type invoice struct{ Order int }

func (invoice) Kind() string { return "invoice" }

// startRiver starts the application's own River, with its tables in the default schema.
func startRiver(t *testing.T, connections *pgxpool.Pool, queue string, worked chan<- int) *river.Client[pgx.Tx] {
	migrator, err := rivermigrate.New(riverpgxv5.New(connections), nil)
	testkit.NoError(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	testkit.NoError(t, err)
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[invoice]) error {
		worked <- job.Args.Order
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(connections), &river.Config{Workers: workers, Queues: map[string]river.QueueConfig{queue: {MaxWorkers: 1}}})
	testkit.NoError(t, err)
	testkit.NoError(t, client.Start(context.Background()))
	t.Cleanup(func() { testkit.NoError(t, client.Stop(context.Background())) })
	return client
}

func TestAnApplicationsOwnRiverSharesTheDatabaseAndATransaction(t *testing.T) {
	const name = "email" // of both the pool and River's queue
	db := storetest.Postgres(t)
	connections, err := pgxpool.New(t.Context(), db.URL)
	testkit.NoError(t, err)
	t.Cleanup(connections.Close)
	invoiced, mailed := make(chan int, 2), make(chan int, 2)
	client := startRiver(t, connections, name, invoiced)

	mail := durable.Define[int](name, "mail")
	pools, ctx := newPools(t, db.YAML("pools: {email: {durable: true, max: 1}}"))
	_, err = durable.Start(ctx, pools, storetest.Drivers(), mail.Handle(func(_ context.Context, order int) error {
		mailed <- order
		return nil
	}))
	testkit.NoError(t, err)

	placeOrder := func(order int, outcome error) error {
		return pgx.BeginFunc(ctx, connections, func(tx pgx.Tx) error {
			_, err := client.InsertTx(ctx, tx, invoice{order}, &river.InsertOpts{Queue: name})
			testkit.NoError(t, errors.Join(err, mail.Run(ctx, order, postgres.InTx(tx))))
			return outcome
		})
	}
	testkit.Mentions(t, placeOrder(1, errors.New("out of stock")), "out of stock")
	testkit.NoError(t, placeOrder(2, nil))

	testkit.Equal(t, "the order that River worked", receive(t, invoiced), 2)
	testkit.Equal(t, "the order that the pool ran", receive(t, mailed), 2)
	jobs, err := client.JobList(ctx, river.NewJobListParams())
	testkit.NoError(t, err)
	testkit.Equal(t, "River's jobs", len(jobs.Jobs), 1)
	testkit.Equal(t, "the store's tasks", db.Count(t, "river_job"), 1)
}

func TestNoStoreIsMadeInTheTablesOfTheApplicationsRiver(t *testing.T) {
	db := storetest.Postgres(t).OwnDatabase(t, "")
	db.Schema = "public"
	connections, err := pgxpool.New(t.Context(), db.URL)
	testkit.NoError(t, err)
	t.Cleanup(connections.Close)
	client := startRiver(t, connections, river.QueueDefault, make(chan int))
	expectRefusal := func() {
		pools, ctx := newPools(t, db.YAML("pools: {email: {durable: true}}"))
		_, err = durable.Start(ctx, pools, storetest.Drivers())
		testkit.Mentions(t, err, "River", "another file", "storeSchema")
	}
	expectRefusal() // its client runs, and has no job yet

	_, err = client.Insert(t.Context(), invoice{1}, &river.InsertOpts{Queue: "idle"})
	testkit.NoError(t, errors.Join(err, client.Stop(t.Context())))
	db.Exec(t, "DELETE FROM river_queue")
	expectRefusal() // only a job is left
}
