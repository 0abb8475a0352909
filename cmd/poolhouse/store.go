package main

import (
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
