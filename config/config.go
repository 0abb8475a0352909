// Package config reads the settings of pools and schedules from YAML and checks them.
//
//	executors:
//	  default: email
//	  defaults:
//	    awaitTermination: 10s
//	  pools:
//	    email:
//	      core: 20
//	      max: ${EMAIL_MAX:100}
//	      policy: caller-runs
//	      retry: 5
//	      tasks:
//	        statement: {retry: 8, taskTimeout: 5m}
//	  schedules:
//	    digest: {cron: "0 0 7 * * *", zone: Europe/Berlin}
//
// Top-level keys other than executors belong to the application and are
// ignored. The repository's docs/configuration.md describes every key.
package config

import (
	"runtime"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// Config is a set of named pools and schedules. It comes from [Load] or [Parse], or is built
// in code and checked with [Config.Validate].
type Config struct {
	// Default names the pool that serves the empty name. It may be empty.
	Default string
	// Pools holds each pool under its name.
	Pools map[string]Pool
	// Schedules holds each schedule under its name.
	Schedules map[string]Schedule
	// GracePeriod is how long the platform waits between asking the process to stop
	// and killing it, as Kubernetes' terminationGracePeriodSeconds. 0 means unknown.
	GracePeriod time.Duration

	// Store is the URL of the database for durable pools: sqlite:path or
	// postgres://…. Empty means sqlite:poolhouse.db.
	Store string
	// StoreSchema is the PostgreSQL schema of the store's tables. Empty means poolhouse.
	StoreSchema string
	// KeepFailed and KeepFinished are how long the store keeps tasks that have failed
	// and succeeded. 0 means 7 days and a day.
	KeepFailed, KeepFinished time.Duration

	door `yaml:"-"` // or yaml.Marshal panics
}

// door lets poolhouse's own packages reach a [configInside], with inside.Of(cfg).
type door = inside.Door[configInside]

// configInside is what the settings do not show. It never changes, so the copies of
// a Config share it.
type configInside struct {
	// Warnings are about how the files were written.
	Warnings []fault.Warning
	// derived has the values, as YAML spells them, that the files left to follow another key.
	derived map[keyOfPool]string
	// Files are those that [Load] read, and Loaded is what it returned, before code could
	// change it. A Config from anywhere else has neither.
	Files  []yamlfile.Origin
	Loaded *Config
}

type keyOfPool struct {
	pool string
	key  *poolkey.Key
}

// IsDerived reports whether neither the files nor code chose the key's value in the pool.
func (c configInside) IsDerived(pool Pool, key *poolkey.Key) bool {
	value, found := c.derived[keyOfPool{pool.Name, key}]
	return found && value == key.Format((*poolkey.Pool)(&pool))
}

// service returns the settings that belong to no pool or schedule.
func (c *Config) service() poolkey.Service {
	return poolkey.Service{
		Default: c.Default, GracePeriod: c.GracePeriod,
		Store: c.Store, StoreSchema: c.StoreSchema, KeepFailed: c.KeepFailed, KeepFinished: c.KeepFinished,
	}.WithDefaults()
}

// Pool is the configuration of one pool. Every value is literal, so start from
// [DefaultPool]. Its key in [Config.Pools] names it, whatever Name holds.
type Pool struct {
	executor.Settings
	// Prestart starts the core workers with the application, not with the
	// first tasks.
	Prestart bool
	// AwaitTermination is how long a drain waits for the pool's work. With 0
	// it does not wait.
	AwaitTermination time.Duration
	// WaitForTasksToCompleteOnShutdown lets the pool finish its queue during a
	// drain. If false, the pool is stopped as the drain begins, and only its
	// running tasks are awaited.
	WaitForTasksToCompleteOnShutdown bool
	// StuckAfter is how long a task may run before a warning with its stack is
	// logged. 0 turns the warning off.
	StuckAfter time.Duration
	// Paused starts the pool as after [executor.Pool.Pause].
	Paused bool
	// Durable keeps the pool's tasks from package durable in [Config.Store].
	Durable bool
}

// DefaultPool returns the settings of a pool that sets no key: a worker for
// each CPU (GOMAXPROCS), a queue of 1000, a keep-alive of 60s and a drain of
// up to 10s. It tries each task once. If Retry.Attempts is raised, the waits
// double from 1s up to 1m, and vary by a fifth.
func DefaultPool() Pool {
	cpus := runtime.GOMAXPROCS(0)
	return Pool{
		Settings: executor.Settings{
			Core: cpus, Max: cpus, QueueCapacity: 1000, KeepAlive: time.Minute,
			Retry: executor.Retry{Attempts: 1, Backoff: time.Second, Multiplier: 2, MaxBackoff: time.Minute, Jitter: 0.2},
		},
		AwaitTermination:                 10 * time.Second,
		WaitForTasksToCompleteOnShutdown: true,
	}
}
