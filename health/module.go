package health

import (
	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/registry"
)

// Module provides a *[Monitor] for the application's pools. The monitor is ready
// from its start hook until its stop hook, or until the drain if that comes first.
func Module() fx.Option {
	return fx.Module("poolhouse-health", fx.Provide(func(lc fx.Lifecycle, pools *registry.Registry) *Monitor {
		monitor := NewMonitor(pools)
		monitor.starting.Store(true)
		lc.Append(fx.StartStopHook(
			func() { monitor.starting.Store(false) },
			func() {
				monitor.stopping.Store(true)
				monitor.Close()
			},
		))
		return monitor
	}))
}
