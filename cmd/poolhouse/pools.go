package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

var poolsCommand = command{
	name:    "pools",
	summary: "Pause or resume a durable pool on all replicas.",
	usage:   "  poolhouse pools pause|resume FILE... POOL",
	setUp:   func(*flag.FlagSet) action { return runPools },
}

func runPools(args []string, stdout, _ io.Writer) error {
	verb, err := verbOf(args, "pause", "resume")
	if err != nil {
		return err
	}
	if len(args) < 3 {
		return misuse("name the service's YAML file, and then the pool")
	}
	files, pool := args[1:len(args)-1], args[len(args)-1]
	cfg, store, err := loadStore(files)
	if err != nil {
		return err
	}
	defer store.Close()
	changed, err := setPaused(context.Background(), cfg, store, pool, verb == "pause")
	if err != nil {
		return fmt.Errorf("poolhouse pools %s: %w", verb, err)
	}
	outcome := "is " + verb + "d"
	if !changed {
		outcome = map[string]string{"pause": "was already paused", "resume": "was not paused"}[verb]
	}
	fmt.Fprintf(stdout, "pool %s %s for all replicas\n", fault.Quote(pool), outcome)
	if verb == "resume" && cfg.Pools[pool].Paused {
		fmt.Fprintln(stdout, "The file still says paused: true, which is a pause of its own.")
	}
	return nil
}

func setPaused(ctx context.Context, cfg *config.Config, store storage.Engine, pool string, paused bool) (changed bool, err error) {
	if err := checkDurable(cfg, pool); err != nil {
		return false, err
	}
	if err := checkStore(ctx, store); err != nil {
		return false, err
	}
	before, err := store.Poll(ctx, []storage.Interest{{Pool: pool}})
	if err != nil {
		return false, err
	}
	return before[0].Paused != paused, store.SetPaused(ctx, pool, paused)
}

func checkDurable(cfg *config.Config, name string) error {
	switch pool, declared := cfg.Pools[name]; {
	case !declared:
		return noSuchPool(cfg, name)
	case !pool.Durable:
		return fmt.Errorf("pool %s is not durable, so it does not read the store; use the key paused in the file", fault.Quote(name))
	}
	return nil
}

func noSuchPool(cfg *config.Config, name string) error {
	closest := spelling.Suggest(name, slices.Sorted(maps.Keys(cfg.Pools)))
	return errors.New(spelling.WithHint("the configuration has no pool "+fault.Quote(name), closest))
}
