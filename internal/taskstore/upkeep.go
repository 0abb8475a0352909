package taskstore

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/riverqueue/river"

	"github.com/poolhouse/poolhouse/config"
)

// Retention is how long ended tasks are kept. A cancelled task counts as finished.
type Retention struct{ Failed, Finished time.Duration }

// RetentionOf returns the configuration's retention, with the defaults filled in.
func RetentionOf(cfg *config.Config) Retention {
	const day = 24 * time.Hour
	return Retention{Failed: cmp.Or(cfg.KeepFailed, 7*day), Finished: cmp.Or(cfg.KeepFinished, day)}
}

// noJob is the kind of job that the upkeep client waits for, and never gets. River
// starts a client only if it has a queue and a worker.
type noJob struct{}

func (noJob) Kind() string { return "poolhouse_upkeep" }

// StartUpkeep starts River's maintenance, which the replicas elect one of their
// number to do. It deletes old tasks, makes delayed ones available and rebuilds
// indexes. stop waits for it to end, or for its own context.
func (s *Store) StartUpkeep(keep Retention, log slog.Handler) (stop func(context.Context) error, err error) {
	const never = 100 * 365 * 24 * time.Hour
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[noJob]) error { return nil }))
	client, err := river.NewClient(s.db.Upkeep, &river.Config{
		Schema: s.db.Schema,
		Logger: slog.New(log),

		CompletedJobRetentionPeriod: keep.Finished,
		CancelledJobRetentionPeriod: keep.Finished,
		DiscardedJobRetentionPeriod: keep.Failed,
		RescueStuckJobsAfter:        never, // heartbeats tell a dead replica from a long task, and River cannot
		ReindexerIndexNames:         append(river.ReindexerIndexNamesDefault(), dueIndex),

		Workers:             workers,
		Queues:              map[string]river.QueueConfig{noJob{}.Kind(): {MaxWorkers: 1}},
		FetchOnlyKnownKinds: true,
		FetchPollInterval:   never,
		PollOnly:            true,
	})
	if err != nil {
		return nil, err
	}
	// The client would stop when this context ends, so it gets one that never does.
	return client.Stop, client.Start(context.Background())
}
