package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// changeReport is what retry and cancel did. Stopping has the running tasks whose
// replicas were asked to cancel them.
type changeReport struct {
	Changed  []int64         `json:"changed"`
	Stopping []int64         `json:"stopping"`
	Refused  []changeRefusal `json:"refused"`
}

type changeRefusal struct {
	ID     int64  `json:"id"`
	Reason string `json:"reason"`
}

// change reruns or cancels the selected tasks. One that cannot be changed does not stop the rest.
func (r *tasksRequest) change(ctx context.Context, cfg *config.Config, store storage.Engine, stdout, stderr io.Writer) error {
	report := changeReport{Changed: []int64{}, Stopping: []int64{}, Refused: []changeRefusal{}}
	pools := map[string]bool{}
	err := r.eachSelected(ctx, store, func(listed storage.Record, task storage.Filter) {
		pools[listed.Pool] = true
		state, err := r.changeOne(ctx, store, task)
		switch {
		case r.all && errors.Is(err, storage.ErrNotFound): // it has moved on since it was listed
		case err != nil:
			report.Refused = append(report.Refused, changeRefusal{task.ID, err.Error()})
		case state == storage.Running:
			report.Stopping = append(report.Stopping, task.ID)
		default:
			report.Changed = append(report.Changed, task.ID)
		}
	})
	for pool := range pools { // as a replica would within a moment, so that the changes show even if none has the pool
		if err := storage.AdmitAll(ctx, store, storage.AdmissionOf(pool, cfg.Pools[pool].Settings)); err != nil {
			fmt.Fprintln(stderr, "warning: tasks with keys stay held until a replica has looked at them:", err)
		}
	}
	if err != nil && len(report.Changed)+len(report.Stopping) == 0 {
		return err
	}

	if r.asJSON {
		err = errors.Join(err, printTasksJSON(stdout, report))
	} else {
		fmt.Fprintf(stdout, "%s: %d\n", map[string]string{"retry": "due again", "cancel": "cancelled"}[r.verb], len(report.Changed))
		if len(report.Stopping) > 0 {
			fmt.Fprintf(stdout, "running, and asked to stop: %d\n", len(report.Stopping))
		}
		for _, refusal := range report.Refused {
			fmt.Fprintf(stderr, "cannot %s task %d: %s\n", r.verb, refusal.ID, refusal.Reason)
		}
	}
	if err == nil && len(report.Refused) > 0 {
		return errReported
	}
	return err
}

func (r *tasksRequest) changeOne(ctx context.Context, store storage.Engine, task storage.Filter) (storage.State, error) {
	if r.verb == "retry" {
		return storage.Due, storage.Rerun(ctx, store, task)
	}
	return storage.Cancel(ctx, store, task)
}

// eachSelected visits each task once. It reruns from the oldest,
// so that a key's tasks keep their order, and cancels the held tasks first, so that none is let in meanwhile.
// visit gets the filter that selects just that task, for as long as the command line does.
func (r *tasksRequest) eachSelected(ctx context.Context, store storage.Engine, visit func(storage.Record, storage.Filter)) error {
	filter, began := r.filter, time.Now()
	if !r.all {
		tasks, err := r.byID(ctx, store)
		for _, task := range tasks {
			filter.ID = task.ID
			visit(task, filter)
		}
		return err
	}

	if filter.OldestFirst = r.verb == "retry"; len(filter.States) == 0 && r.verb == "retry" {
		filter.States = []storage.State{storage.Failed}
	} else if len(filter.States) == 0 {
		filter.States = []storage.State{storage.Due, storage.Delayed, storage.Held, storage.Running}
	}
	passes := []storage.Filter{filter}
	if held := filter; r.verb == "cancel" && slices.Contains(filter.States, storage.Held) {
		held.States = []storage.State{storage.Held}
		passes = []storage.Filter{held, filter}
	}
	for _, pass := range passes {
		for task, err := range storage.Pages(ctx, store.List, pass) {
			if err != nil {
				return err
			}
			// One that has failed again since another command reran it is left alone.
			one := filter
			one.ID, one.EndedAgo = task.ID, time.Since(began)
			visit(task, one)
		}
	}
	return nil
}
