package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable/postgres"
	"github.com/poolhouse/poolhouse/durable/sqlite"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

var errNoFile = misuse("name the service's YAML file, which says where the store is")

// loadStore is connect for the configuration in the files.
func loadStore(files []string) (*config.Config, storage.Engine, error) {
	cfg, err := config.Load(files...)
	if err != nil {
		return nil, nil, err
	}
	store, err := connect(cfg)
	return cfg, store, err
}

// connect returns the configuration's store, and does not touch that yet. An error is a fault of the configuration.
func connect(cfg *config.Config) (storage.Engine, error) {
	store, err := storage.Connect(cfg, []storage.Driver{storage.Driver(sqlite.Driver()), storage.Driver(postgres.Driver())})
	if err != nil {
		faults := &fault.List{}
		faults.Add(fault.Position{}, "executors.store", err.Error())
		return nil, faults
	}
	return store, nil
}

// checkStore fails unless the store is there. It creates nothing.
func checkStore(ctx context.Context, store storage.Engine) error {
	err := store.Check(ctx)
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; run this command in the service's working directory, with its environment variables", err)
	}
	return fmt.Errorf("cannot open the store at %s: %w", store.Location(), err)
}
