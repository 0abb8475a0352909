package admin

import (
	"context"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/internal/stophook"
	"github.com/poolhouse/poolhouse/registry"
)

// Module provides a *[Handler] for the application's pools, and closes it on
// stop. Inject it where the routes are built, and mount it there.
func Module() fx.Option {
	return fx.Module("poolhouse-admin", fx.Provide(func(lc fx.Lifecycle, pools *registry.Registry) *Handler {
		handler := NewHandler(pools)
		lc.Append(fx.Hook{OnStop: stophook.Exempt(func(context.Context) error { handler.Close(); return nil })})
		return handler
	}))
}
