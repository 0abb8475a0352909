package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// HandleFirings implements [extension.FiringStore].
func (r *Replica) HandleFirings(pool, schedule string, handler extension.FiringHandler) {
	r.Handle(Handler{
		route: storage.Route{Pool: pool, Name: schedule, Schedule: true},
		run: func(ctx context.Context, args []byte) error {
			due, err := dueOf(args)
			if err != nil {
				return executor.Permanent(err)
			}
			return handler.Run(ctx, due)
		},
		ended: func(args []byte, err error) {
			due, _ := dueOf(args) // if it does not decode, err says so
			handler.Ended(due, err)
			if err == nil {
				r.recordSuccess(schedule)
			}
		},
	})
}

func dueOf(args []byte) (due time.Time, err error) {
	if err := json.Unmarshal(args, &due); err != nil {
		return time.Time{}, fmt.Errorf("the time of the stored firing does not decode: %w", err)
	}
	return due, nil
}

func (r *Replica) recordSuccess(schedule string) {
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.Query)
	defer cancel()
	if err := r.store.RecordSuccess(ctx, schedule, time.Now()); err != nil {
		r.noteFailure("recording a schedule's success", err)
	}
}

// StoreFiring implements [extension.FiringStore].
func (r *Replica) StoreFiring(ctx context.Context, pool, schedule string, due time.Time) (extension.FiringResult, error) {
	// A firing is remembered for as long as a replica might still offer it.
	keep := max(storage.RetentionOf(inside.Of(r.pools).Config()).Finished, time.Hour)
	skipped, err := r.store.InsertFiring(ctx, pool, schedule, due, keep)
	r.wakeFetcher(pool)
	if skipped {
		return extension.FiringSkipped, err
	}
	return extension.FiringStored, err
}

// LastFiring implements [extension.FiringStore].
func (r *Replica) LastFiring(ctx context.Context, schedule string) (time.Time, error) {
	return r.store.LastFiring(ctx, schedule)
}
