package registry

import (
	"fmt"
	"testing"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestWhatOvertakesAnApplyIsKeptAndKeepsItsEdit(t *testing.T) {
	parse := func(keys string) *config.Config {
		cfg, err := config.Parse([]byte("executors.pools.email: {" + keys + "}"))
		testkit.NoError(t, err)
		return cfg
	}
	r, err := New(parse("core: 1, max: 4"), WithLogger(zap.NewNop()))
	testkit.NoError(t, err)
	m := r.members()[0]
	overtaken, _, err := r.publish(nil, parse("core: 1, max: 8, policy: block"))
	testkit.NoError(t, err)
	s := m.pool.Settings()
	s.QueueCapacity = 7
	testkit.NoError(t, m.pool.Reconfigure(s))
	testkit.NoError(t, r.Apply(parse("core: 2, max: 8, policy: discard")))
	testkit.NoError(t, r.reconfigure(overtaken, m))
	s = m.pool.Settings()
	testkit.Equal(t, "settings", fmt.Sprint(s.Core, s.Max, s.QueueCapacity, s.Policy), "2 8 7 discard")
}
