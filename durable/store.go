package durable

import (
	"context"
	"errors"

	"github.com/poolhouse/poolhouse/durable/internal/part"
	"github.com/poolhouse/poolhouse/internal/taskstore"
	"github.com/poolhouse/poolhouse/registry"
)

// Driver opens one kind of database. Packages sqlite and postgres each have one, and
// the URL in executors.store chooses among those that the application passes.
type Driver taskstore.Driver

// Store connects a registry's pools to their tasks. The registry's Shutdown closes it.
type Store struct{ part *part.Part }

// Start is [Module] for a program without fx. If any pool is durable, it opens the
// database, creates or migrates its tables, and starts to fetch the tasks that it
// has handlers for. ctx limits only the start.
//
// [Task.Run] finds the registry through async.Bind or async.WithRegistry.
func Start(ctx context.Context, pools *registry.Registry, drivers []Driver, handlers ...Handler) (*Store, error) {
	if ctx == nil || pools == nil {
		return nil, errors.New("durable.Start needs a context and a registry, and was given nil")
	}
	store, err := attach(pools, drivers)
	if err != nil {
		return nil, err
	}
	if err = store.handle(handlers); err == nil {
		err = store.part.Start(ctx)
	}
	if err != nil {
		store.part.Detach()
		return nil, err
	}
	store.part.StartFetching()
	return store, nil
}

func attach(pools *registry.Registry, drivers []Driver) (*Store, error) {
	inner := make([]taskstore.Driver, len(drivers))
	for i, driver := range drivers {
		inner[i] = taskstore.Driver(driver)
	}
	attached, err := part.Attach(pools, inner)
	if err != nil {
		return nil, err
	}
	return &Store{attached}, nil
}

func (s *Store) handle(handlers []Handler) error {
	var faults []error
	for _, handler := range handlers {
		faults = append(faults, s.part.Handle(part.Handler(handler)))
	}
	return errors.Join(faults...)
}
