package taskstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/riverqueue/river/riverdriver"
)

// Driver opens one kind of database. It has no exported fields, so that
// durable.Driver can be defined as this type and stay opaque.
type Driver struct {
	schemes []string
	connect Connector
}

// Connector prepares connections to the database at url. The schema means nothing
// to a database that has none. No error may contain the URL's password.
type Connector func(url, schema string) (*Database, error)

// NewDriver returns the driver for URLs with those schemes.
func NewDriver(connect Connector, schemes ...string) Driver { return Driver{schemes, connect} }

// Database is what a driver knows about one database.
type Database struct {
	// Location is the database's URL, with a full path and without a password.
	Location string
	// Schema holds the tables. It is empty for a database without schemas.
	Schema string
	// File is the database's file. It is empty for a server.
	File string

	// Tasks is for reading and writing tasks. Leases is for heartbeats, which must
	// get through under any load, and Reports for slow reads. They may be the same.
	Tasks, Leases, Reports *sql.DB
	// River runs River's queries on Tasks. Upkeep is for its maintenance.
	River, Upkeep riverdriver.Driver[*sql.Tx]
	// Migrate calls migrate in such a way that replicas may do so at the same time.
	Migrate func(ctx context.Context, migrate func(context.Context) error) error
	// Dialect is the SQL that differs between databases.
	Dialect Dialect
}

// Dialect holds the SQL that differs between databases. In every query, {schema}
// stands for the prefix of table names.
type Dialect struct {
	// Now is the database's time, in the form of River's columns.
	Now string
	// Millis is a format that turns such a time into milliseconds since 1970.
	Millis string
	// Token is the last entry of river_job.attempted_by.
	Token string
	// UseDueIndex follows the name river_job in a query that must read the index
	// poolhouse_due. It is empty if the connections' settings see to that.
	UseDueIndex string
	// FetchByKind is the statement behind [Store.FetchByKind]. Its arguments are the
	// token, the queue, a JSON array of kinds and the limit. It returns each task's
	// id, kind, attempt, crashes, due time in milliseconds, and envelope.
	FetchByKind string
	// Settle is the statement behind [Store.Settle]. Its argument is a JSON array of
	// [Result], and it returns the id and token of each that it wrote.
	Settle string
}

// packageFor names the package whose driver opens each scheme.
var packageFor = map[string]string{"sqlite": "sqlite", "postgres": "postgres", "postgresql": "postgres"}

var schemeOfURL = regexp.MustCompile(`^([A-Za-z0-9]+):`)

func driverFor(url string, drivers []Driver) (Driver, error) {
	var scheme string
	if match := schemeOfURL.FindStringSubmatch(url); match != nil {
		scheme = strings.ToLower(match[1])
	}
	for _, driver := range drivers {
		if slices.Contains(driver.schemes, scheme) {
			return driver, nil
		}
	}
	if name, known := packageFor[scheme]; known {
		return Driver{}, fmt.Errorf("executors.store is a %s: URL, and its driver is missing: "+
			"pass %s.Driver(), from package durable/%[2]s, to durable.Module or durable.Start", scheme, name)
	}
	// The value is not quoted, because it may hold a password anywhere.
	return Driver{}, errors.New("executors.store must be sqlite:PATH or a postgres:// URL")
}
