package main

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestMigrateCreatesTheStoreAndMayBeRepeated(t *testing.T) {
	storetest.OnEachEmpty(t, func(t *testing.T, db storetest.Database) {
		cli := newTasksCLI(t, db)
		for range 2 {
			stdout, _ := invoke(t, exitOK, "migrate", cli.file)
			testkit.Mentions(t, errors.New(stdout), "is up to date")
		}
		cli.expect("list", exitOK, "no tasks")
	})
}

func TestAfterMigrateTheServiceNeedsNoRightToCreateAnything(t *testing.T) {
	t.Parallel()
	owner := storetest.Postgres(t)
	user, service := owner.Schema, owner
	owner.Exec(t, `CREATE USER `+user+` PASSWORD 'x'`)
	service.URL = regexp.MustCompile(`//.*@`).ReplaceAllString(owner.URL, "//"+user+":x@")
	testkit.Mentions(t, storetest.Migrate(t.Context(), service.Connect(t)), "permission denied", "poolhouse migrate")

	invoke(t, exitOK, "migrate", newTasksCLI(t, owner).file)
	testkit.Mentions(t, storetest.Migrate(t.Context(), service.Connect(t)), "permission denied", "grant")
	owner.Exec(t, strings.ReplaceAll(`GRANT USAGE ON SCHEMA $ TO $;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA $ TO $`, "$", user))
	testkit.Mentions(t, storetest.Insert(t.Context(), service.Open(t), storage.Task{Pool: "email", Name: "mail"}), "permission denied for sequence", "grant")
	owner.Exec(t, `GRANT USAGE ON ALL SEQUENCES IN SCHEMA `+user+` TO `+user)
	cli, store := withTasks(t, service)
	_, err := store.Maintain(t.Context(), storage.Retention{Failed: 1, Finished: 1})
	testkit.NoError(t, errors.Join(err, store.Reindex(t.Context())))
	cli.expect("cancel --all", exitOK, "cancelled: 2")

	owner.Exec(t, `ALTER TABLE {schema}poolhouse_schedule DROP COLUMN beat`)
	testkit.Mentions(t, storetest.Migrate(t.Context(), service.Connect(t)), "must be owner", "poolhouse migrate")
}
