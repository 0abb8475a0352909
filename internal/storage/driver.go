package storage

import (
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
}

// Connector returns the engine for the database at url, and does not touch that yet.
// The schema means nothing to a database that has none. No error may contain the
// URL's password.
type Connector func(url, schema string) (Engine, error)

// NewDriver returns the driver for one of the databases of [poolkey.DatabaseOf].
func NewDriver(database string, connect Connector) Driver { return Driver{database, connect} }

// Connect returns the engine for cfg.Store, from the driver for its database. An error
// is about that setting, and does not name it.
func Connect(cfg *config.Config, drivers []Driver) (Engine, error) {
	given := poolkey.Service{Store: cfg.Store, StoreSchema: cfg.StoreSchema}.WithDefaults()
	database := poolkey.DatabaseOf(given.Store)
	if database == "" {
		// The value is not quoted, because it may hold a password anywhere.
		return nil, errors.New("it must be sqlite:PATH or a postgres:// URL")
	}
	for _, driver := range drivers {
		if driver.database == database {
			return driver.connect(given.Store, given.StoreSchema)
		}
	}
	return nil, fmt.Errorf("its driver is missing: pass %s.Driver(), from package durable/%[1]s, to durable.Module or durable.Start", database)
}
