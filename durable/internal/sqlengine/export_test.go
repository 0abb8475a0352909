package sqlengine

import (
	"slices"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// WithMigration makes the engine that of a later release, which has one more migration.
func WithMigration(store storage.Engine, next Migration) storage.Engine {
	dialect := &store.(*engine).db.Dialect
	dialect.Migrations = append(slices.Clone(dialect.Migrations), next)
	return store
}
