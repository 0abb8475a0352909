package memory

import (
	"context"
	"iter"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
)

type batch struct {
	storage.Record
	members  []*task
	followUp *task
	stopped  bool
}

func (b *batch) count(member storage.State, change int) {
	switch member {
	case storage.Finished:
		b.Progress.Finished += change
	case storage.Failed:
		b.Progress.Failed += change
	case storage.Cancelled:
		b.Progress.Cancelled += change
	}
}

// closeLocked ends the batch if its members have all ended, and otherwise opens it again.
func (e *engine) closeLocked(b *batch) {
	if b.State = b.Progress.State(b.stopped); !b.State.HasEnded() {
		b.Ended = time.Time{}
	} else if b.Ended.IsZero() {
		b.Ended = now()
	}
	if t := b.followUp; b.State.HasEnded() && t != nil && t.awaits != nil {
		if t.Progress, t.awaits = b.Progress, nil; t.State == storage.Held {
			e.moveLocked(t, storage.Due, now())
		}
	}
}

func (e *engine) InsertBatch(ctx context.Context, each storage.Task, members iter.Seq2[[]byte, error]) (int64, error) {
	var all [][]byte
	for args, err := range members {
		if err != nil {
			return 0, err
		}
		all = append(all, args)
	}
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	e.mu.Lock()
	defer e.announceAndUnlock()
	e.lastID++
	b := &batch{Record: storage.Record{
		ID: e.lastID, Batch: e.lastID, Pool: each.Pool, Name: each.Name, Key: each.Key, Created: now(), Due: now(), Progress: storage.Progress{Total: len(all)},
	}}
	if e.batches[b.ID] = b; each.FollowUp != nil {
		b.followUp = e.addLocked(*each.FollowUp)
		b.followUp.Batch, b.followUp.awaits = b.ID, b
	}
	for _, each.Args = range all {
		t := e.insertLocked(each)
		t.Batch, t.Member, t.memberOf, b.members = b.ID, true, b, append(b.members, t)
	}
	e.closeLocked(b)
	return b.ID, nil
}

func (e *engine) RerunBatch(_ context.Context, id int64) error {
	e.mu.Lock()
	defer e.announceAndUnlock()
	b := e.batches[id]
	if b == nil {
		return storage.ErrNotFound
	}
	for _, t := range b.members {
		if t.State == storage.Failed && e.tasks[t.ID] != nil {
			e.restartLocked(t)
		}
	}
	return nil
}

func (e *engine) CancelBatch(_ context.Context, id int64) (storage.State, error) {
	e.mu.Lock()
	defer e.announceAndUnlock()
	b := e.batches[id]
	if b == nil {
		return "", storage.ErrNotFound
	}
	if b.followUp != nil && !b.followUp.State.HasEnded() {
		e.cancelLocked(b.followUp)
	} else if b.State.HasEnded() {
		return b.State, nil
	}
	b.stopped = true
	for _, t := range b.members {
		if !t.State.HasEnded() {
			e.cancelLocked(t)
		}
	}
	e.closeLocked(b)
	return b.State, nil
}
