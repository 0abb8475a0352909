package storage

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// Driver opens one kind of database. It has no exported fields, so that
// durable.Driver can be defined as this type and stay opaque.
type Driver struct {
	database string
	connect  Connector
	open     Opener
}

// Opener returns connections for the application's own use, to the database at url. It does not touch that yet.
type Opener func(url string) (*sql.DB, error)

// Connector returns the engine for the database at url, and does not touch that yet.
// The schema means nothing to a database that has none. No error may contain the
// URL's password.
type Connector func(url, schema string) (Engine, error)

// NewDriver returns the driver for one of the databases of [poolkey.DatabaseOf].
func NewDriver(database string, connect Connector, open Opener) Driver {
	return Driver{database, connect, open}
}

// Connect returns the engine for cfg.Store, from the driver for its database. An error
// is about that setting, and does not name it.
func Connect(cfg *config.Config, drivers []Driver) (Engine, error) {
	given, driver, err := choose(cfg, drivers)
	if err != nil {
		return nil, err
	}
	return driver.connect(given.Store, given.StoreSchema)
}

// OpenDB is [Connect] for the driver's [Opener].
func OpenDB(cfg *config.Config, drivers []Driver) (*sql.DB, error) {
	given, driver, err := choose(cfg, drivers)
	if err != nil {
		return nil, err
	}
	return driver.open(given.Store)
}

func choose(cfg *config.Config, drivers []Driver) (given poolkey.Service, _ Driver, _ error) {
	given = poolkey.Service{Store: cfg.Store, StoreSchema: cfg.StoreSchema}.WithDefaults()
	database := poolkey.DatabaseOf(given.Store)
	if database == "" {
		// The value is not quoted, because it may hold a password anywhere.
		return given, Driver{}, errors.New("it must be sqlite:PATH or a postgres:// URL")
	}
	for _, driver := range drivers {
		if driver.database == database {
			return given, driver, nil
		}
	}
	return given, Driver{}, fmt.Errorf("its driver is missing: pass %s.Driver(), from package durable/%[1]s, to durable.Module or durable.Start", database)
}
