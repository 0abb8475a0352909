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
	switch verbs := []string{"pause", "resume"}; {
	case len(args) == 0:
		return misuse("say what to do: %s", spelling.OneOf(verbs))
	case !slices.Contains(verbs, args[0]):
		return misuse("found %s, want %s", fault.Quote(args[0]), spelling.OneOf(verbs))
	case len(args) < 3:
		return misuse("name the service's YAML file, and then the pool")
	}
	verb, files, pool := args[0], args[1:len(args)-1], args[len(args)-1]
	cfg, store, err := loadStore(files)
	if err != nil {
		return err
	}
	defer store.Close()
	ctx := context.Background()
	if err = checkDurable(cfg, pool); err == nil {
		err = checkStore(ctx, store)
	}
	if err == nil {
		err = store.SetPaused(ctx, pool, verb == "pause")
	}
	if err != nil {
		return fmt.Errorf("poolhouse pools %s: %w", verb, err)
	}
	fmt.Fprintf(stdout, "pool %s is %sd for all replicas\n", fault.Quote(pool), verb)
	if verb == "resume" && cfg.Pools[pool].Paused {
		fmt.Fprintln(stdout, "The file still says paused: true, which is a pause of its own.")
	}
	return nil
}

func checkDurable(cfg *config.Config, name string) error {
	switch pool, declared := cfg.Pools[name]; {
	case !declared:
		closest := spelling.Suggest(name, slices.Sorted(maps.Keys(cfg.Pools)))
		return errors.New(spelling.WithHint("the configuration has no pool "+fault.Quote(name), closest))
	case !pool.Durable:
		return fmt.Errorf("pool %s is not durable, so it does not read the store; use the key paused in the file", fault.Quote(name))
	}
	return nil
}
