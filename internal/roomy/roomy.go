// Package roomy has the pools that asynctest and durabletest make for a test that only names them.
package roomy

import (
	"testing"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
)

// Pools returns pools that grow as needed, of which the first is the default.
func Pools(t testing.TB, names []string, durable bool) *config.Config {
	t.Helper()
	if len(names) == 0 {
		t.Fatal("asynctest: name the pools that the code under test uses")
	}
	pool := config.DefaultPool()
	pool.Core, pool.Max, pool.QueueCapacity, pool.Growth, pool.Durable = 0, executor.Unbounded, executor.Unbounded, executor.Eager, durable
	cfg := &config.Config{Default: names[0], Pools: map[string]config.Pool{}}
	for _, name := range names {
		cfg.Pools[name] = pool
	}
	return cfg
}
