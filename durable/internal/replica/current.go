package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// This file has what a handler may ask of its own claim, which it finds in its context.

// Identify implements [inside.Current].
func (c *claim) Identify() (id int64, schedule bool) { return c.ID, c.Schedule }

// Record returns the task as the store has it, without asking.
func (c *claim) Record() storage.Record {
	task := storage.Record{
		ID: c.ID, Pool: c.Pool, Name: c.Name, Key: c.Key, Schedule: c.Schedule, State: storage.Running, Attempts: c.Attempt, LastError: c.LastError,
		Created: c.Created.UTC(), Due: c.Due.UTC(), Started: c.fetchedAt.UTC(), Args: c.Args, Saved: c.Saved,
		Batch: cmp.Or(c.MemberOf, c.Follows), Progress: c.Progress,
	}
	if saved := c.saved.Load(); saved != nil {
		task.Saved = *saved
	}
	return task
}

// Save goes ahead although the task has been cancelled or the replica is closing, since
// that is when a handler most wants to record how far it got.
func (c *claim) Save(value []byte) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	r := c.replica
	r.mu.Lock()
	ended := c.result != nil
	r.mu.Unlock()
	if ended {
		return errors.New("the attempt has ended")
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.Query)
	defer cancel()
	switch written, err := r.store.Save(ctx, c.ClaimID, value); {
	case err != nil:
		return fmt.Errorf("writing it in %s: %w", r.store.Location(), err)
	case !written:
		return errTaskLost
	}
	c.saved.Store(&value)
	return nil
}
