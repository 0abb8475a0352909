package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/seam"
)

// requireModules fails if the configuration asks for schedules or durable pools
// and the application lacks the module that provides them.
func requireModules(pools seam.Registry) error {
	var enabled, durable []string
	cfg := pools.Config()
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
	if len(enabled) > 0 && pools.Part(seam.SchedulerRole) == nil {
		missing = append(missing, fmt.Errorf("poolhouse: nothing would run the enabled schedules (%s); "+
			"add schedule.Module() and a schedule.Job for each, or set enabled: false", strings.Join(enabled, ", ")))
	}
	if len(durable) > 0 && pools.Part(seam.StoreRole) == nil {
		missing = append(missing, fmt.Errorf("poolhouse: nothing would store the tasks of the durable pools (%s); "+
			"add durable.Module(sqlite.Driver()) or durable.Module(postgres.Driver()), or remove durable: true", strings.Join(durable, ", ")))
	}
	return errors.Join(missing...)
}

// startParts starts the store first, because the scheduler may use it.
func startParts(ctx context.Context, pools seam.Registry) error {
	for _, role := range []seam.Role{seam.StoreRole, seam.SchedulerRole} {
		if part, ok := pools.Part(role).(seam.Starter); ok {
			if err := part.Start(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
