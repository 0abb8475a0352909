package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/observe"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

// store is a source that notes when it is opened and closed.
type store struct {
	events   []string
	startErr error
}

func (s *store) Start(context.Context) error { s.events = append(s.events, "open"); return s.startErr }
func (s *store) Close(context.Context) error { s.events = append(s.events, "close"); return nil }
func (*store) Apply(*config.Config)          {}
func (*store) StopFeeding()                  {}
func (*store) Describe(*observe.Snapshot)    {}

func (s *store) attach(pools *registry.Registry) error {
	_, err := inside.Of(pools).Attach(inside.Store, s)
	return err
}

func durablePools(t *testing.T) *config.Config {
	t.Helper()
	cfg := parse(t, mailPools)
	email := cfg.Pools["email"]
	email.Durable = true
	cfg.Pools["email"] = email
	return cfg
}

func TestStartSaysWhichModulesAreMissing(t *testing.T) {
	cfg := durablePools(t)
	cfg.Schedules = map[string]config.Schedule{
		"poll": {Pool: "audit", FixedRate: time.Minute},
		"off":  {Pool: "audit", FixedRate: time.Minute, Disabled: true},
	}
	testkit.Mentions(t, build(t, lifecycle.Module(cfg)).Start(t.Context()),
		"schedules (poll); add schedule.Module()", "durable pools (email); add durable.Module(")
	wantUnbound(t)
}

func TestDisabledSchedulesNeedNoModule(t *testing.T) {
	cfg := parse(t, mailPools)
	cfg.Schedules = map[string]config.Schedule{"off": {Pool: "audit", FixedRate: time.Minute, Disabled: true}}
	start(t, lifecycle.Module(cfg)).loggedNothing()
}

func TestStoreIsOpenDuringAllOtherHooks(t *testing.T) {
	s := &store{}
	hook := func() { s.events = append(s.events, "hook") }
	app := start(t, lifecycle.Module(durablePools(t)),
		fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StartStopHook(hook, hook)) }), fx.Invoke(s.attach))
	testkit.NoError(t, app.stop())
	testkit.Equal(t, "events", fmt.Sprint(s.events), "[open hook hook close]")
}

func TestStoreThatCannotOpenFailsTheStart(t *testing.T) {
	s := &store{startErr: errors.New("connection refused")}
	err := build(t, lifecycle.Module(durablePools(t)), fx.Invoke(s.attach)).Start(t.Context())
	testkit.Equal(t, "has the store's error", errors.Is(err, s.startErr), true)
	testkit.Equal(t, "events", fmt.Sprint(s.events), "[open close]")
	wantUnbound(t)
}

func TestNextApplicationStartsAfterAStartThatTimedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pools *registry.Registry
		hang := func(lc fx.Lifecycle) {
			lc.Append(fx.StartHook(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
		}
		app := build(t, lifecycle.Module(parse(t, mailPools)), fx.Populate(&pools), fx.Invoke(hang))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		testkit.Mentions(t, app.Start(ctx), "deadline exceeded")
		synctest.Wait()
		testkit.NoError(t, pools.Shutdown(t.Context()))

		start(t, lifecycle.Module(parse(t, mailPools)))
		testkit.NoError(t, async.Run("email", func() {}))
	})
}
