package storage

import (
	"context"
	"errors"
	"fmt"
	"iter"
)

// This file has what package durable and the poolhouse command both do with an engine.

// Refusal is an error that comes of what the store has, and of no fault in the store.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// ErrNotFound means that the store has no such task.
var ErrNotFound error = Refusal("the store has no such task")

// RefusalIn returns the refusal to change a task in that state.
func RefusalIn(state State) error {
	switch state {
	case Held:
		return Refusal("it is held until older tasks with its key, or the members of its batch, have ended")
	case Finished:
		return Refusal("it has finished")
	default:
		return Refusal("it is " + state)
	}
}

// RefusalFor returns the refusal to rerun a task that would be merged with the other.
func RefusalFor(twin int64) error {
	return Refusal(fmt.Sprintf("task %d has the same unique key or schedule, and is unfinished", twin))
}

// Cancel is [Engine.Cancel] for any id that [Engine.Lookup] knows. It refuses what has finished.
func Cancel(ctx context.Context, store Engine, task Filter) (state State, err error) {
	batch, err := onKept(ctx, store, task, func(kept Filter) (err error) {
		state, err = store.Cancel(ctx, kept)
		return err
	})
	if batch != 0 {
		state, err = store.CancelBatch(ctx, batch)
	}
	if err == nil && state == Finished {
		err = RefusalIn(state)
	}
	return state, err
}

// Rerun is [Engine.Rerun] for any id that [Engine.Lookup] knows.
func Rerun(ctx context.Context, store Engine, task Filter) error {
	batch, err := onKept(ctx, store, task, func(kept Filter) error { return store.Rerun(ctx, kept) })
	if batch != 0 {
		return store.RerunBatch(ctx, batch)
	}
	return err
}

// onKept changes the task, or the one that it has been merged into. If the id is a batch's, it returns that instead.
func onKept(ctx context.Context, store Engine, task Filter, change func(Filter) error) (batch int64, _ error) {
	for task.ID != 0 { // which would select every task
		if err := change(task); !errors.Is(err, ErrNotFound) {
			return 0, err
		}
		switch kept, err := store.Lookup(ctx, task.ID); {
		case err != nil:
			return 0, err
		case kept.IsBatch():
			return kept.ID, nil
		case kept.ID == task.ID: // the filter has left it out
			return 0, ErrNotFound
		default:
			task.ID = kept.ID
		}
	}
	return 0, ErrNotFound
}

// Pages yields all that list, which is like [Engine.List], has for the filter. It goes by the
// ids, so a change to the tasks neither skips nor repeats any.
func Pages(ctx context.Context, list func(context.Context, Filter, int) ([]Record, error), filter Filter) iter.Seq2[Record, error] {
	const firstPage, largestPage, bytesInPage = 16, 256, 4 << 20
	return func(yield func(Record, error) bool) {
		for rest, size, count := filter, firstPage, 0; ; {
			page, err := list(ctx, rest, size)
			if err != nil {
				yield(Record{}, err)
				return
			}
			largest := 1
			for _, task := range page {
				if !yield(task, nil) {
					return
				}
				rest.Past, largest = task.ID, max(largest, len(task.Args)+len(task.Saved))
			}
			if len(page) < size {
				return
			}
			count += size
			rest.Many, size = count >= Few, min(2*size, largestPage, bytesInPage/largest+1)
		}
	}
}

// AdmitAll calls [Engine.Admit] until no key is waiting.
func AdmitAll(ctx context.Context, store Engine, admission Admission) (err error) {
	for more := true; more && err == nil; {
		more, err = store.Admit(ctx, admission)
	}
	return err
}
