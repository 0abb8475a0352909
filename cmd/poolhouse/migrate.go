package main

import (
	"context"
	"flag"
	"fmt"
	"io"

	"github.com/poolhouse/poolhouse/internal/storage"
)

var migrateCommand = command{
	name:    "migrate",
	summary: "Create or upgrade the tables of the durable pools' store.",
	usage:   "  poolhouse migrate FILE...",
	setUp: func(*flag.FlagSet) action {
		return func(files []string, stdout, stderr io.Writer) error {
			if len(files) == 0 {
				return errNoFile
			}
			_, store, err := loadStore(files)
			if err != nil {
				return err
			}
			defer store.Close()
			if err := migrate(context.Background(), store, stderr); err != nil {
				return fmt.Errorf("poolhouse migrate: the store at %s: %w", store.Location(), err)
			}
			fmt.Fprintf(stdout, "the store at %s is up to date\n", store.Location())
			return nil
		}
	},
}

func migrate(ctx context.Context, store storage.Engine, stderr io.Writer) error {
	warnings, err := store.Migrate(ctx)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		fmt.Fprintln(stderr, "warning: executors.store:", warning)
	}
	return store.Reindex(ctx)
}
