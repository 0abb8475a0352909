package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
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
		},
	})
}

func dueOf(args []byte) (due time.Time, err error) {
	if err := json.Unmarshal(args, &due); err != nil {
		return time.Time{}, fmt.Errorf("the time of the stored firing does not decode: %w", err)
	}
	return due, nil
}

// StoreFirings implements [extension.FiringStore].
func (r *Replica) StoreFirings(ctx context.Context, firings []extension.Firing) (skipped []bool, err error) {
	skipped, err = r.store.InsertFirings(ctx, firings)
	for _, firing := range firings {
		r.tell(firing.Pool, storage.News{Due: true})
	}
	return skipped, err
}

// Announce implements [extension.FiringStore].
func (r *Replica) Announce(ctx context.Context, beats map[string]string) (map[string]extension.History, error) {
	return r.store.Announce(ctx, beats)
}
