package interop

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

func TestMain(m *testing.M) { storetest.Main(m) }

// newPools returns a registry that lasts for the test, and a context that finds it.
func newPools(t *testing.T, yaml string, options ...registry.Option) (*registry.Registry, context.Context) {
	t.Helper()
	cfg, err := config.Parse([]byte(yaml))
	testkit.NoError(t, err)
	pools, err := registry.New(cfg, append(options, registry.WithLogger(zap.NewNop()))...)
	testkit.NoError(t, err)
	t.Cleanup(func() { testkit.NoError(t, pools.Shutdown(context.Background())) })
	return pools, async.WithRegistry(t.Context(), pools)
}

func receive[T any](t *testing.T, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(time.Minute):
		t.Fatal("gave up waiting")
	}
	return value
}
