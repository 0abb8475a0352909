package registry

import (
	"fmt"
	"testing"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestApplyThatOvertakesAnotherKeepsThatOnesEdit(t *testing.T) {
	parse := func(keys string) *config.Config {
		cfg, err := config.Parse([]byte("executors.pools.email: {" + keys + "}"))
		testkit.NoError(t, err)
		return cfg
	}
	r, err := New(parse("core: 1, max: 4"), WithLogger(zap.NewNop()))
	testkit.NoError(t, err)
	overtaken, _, err := r.publish(parse("core: 1, max: 8"))
	testkit.NoError(t, err)
	testkit.NoError(t, r.Apply(parse("core: 2, max: 8")))
	testkit.NoError(t, r.reconfigure(overtaken.pools[0]))
	settings := r.members()[0].pool.Settings()
	testkit.Equal(t, "core and max", fmt.Sprint(settings.Core, settings.Max), "2 8")
}
