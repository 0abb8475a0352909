package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/registry"
)

// requireModules fails if the configuration asks for schedules or durable pools
// and the application lacks the module that provides them.
func requireModules(pools *registry.Registry) error {
	var enabled, durable []string
	cfg := inside.Of(pools).Config()
	for name, schedule := range cfg.Schedules {
		if !schedule.Disabled {
			enabled = append(enabled, name)
		}
	}
	for name, pool := range cfg.Pools {
		if pool.Durable {
			durable = append(durable, name)
		}
	}
	slices.Sort(enabled)
	slices.Sort(durable)

	var missing []error
	if len(enabled) > 0 && inside.Of(pools).Source(inside.Scheduler) == nil {
		missing = append(missing, fmt.Errorf("poolhouse: nothing would run the enabled schedules (%s); "+
			"add schedule.Module() and a schedule.Job for each, or set enabled: false", strings.Join(enabled, ", ")))
	}
	if len(durable) > 0 && inside.Of(pools).Source(inside.Store) == nil {
		missing = append(missing, fmt.Errorf("poolhouse: nothing would store the tasks of the durable pools (%s); "+
			"add durable.Module(sqlite.Driver()) or durable.Module(postgres.Driver()), or remove durable: true", strings.Join(durable, ", ")))
	}
	return errors.Join(missing...)
}

// startSources starts the store first, because the scheduler may use it.
func startSources(ctx context.Context, pools *registry.Registry) error {
	for _, role := range []inside.Role{inside.Store, inside.Scheduler} {
		if source, ok := inside.Of(pools).Source(role).(extension.Starter); ok {
			if err := source.Start(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
