package lifecycle

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/internal/binding"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/stophook"
	"github.com/poolhouse/poolhouse/registry"
)

// holder has the module's start and stop hooks, and is given the registry once
// that has been built. DrainBefore depends on the holder and not on the registry,
// because the registry may need the value that DrainBefore decorates, and fx would
// then build the registry twice without saying so.
type holder struct {
	// Written while the graph is built, before any hook runs.
	pools        *registry.Registry
	log          *zap.Logger
	hooks        hooks
	global       bool
	longestAwait time.Duration
	gracePeriod  time.Duration
	stopTimeout  stopTimeout
	drainsWanted []drainPoint
	drainsPlaced map[drainPoint]bool

	// fx abandons a hook that times out, so the hooks can overlap.
	started atomic.Bool
	unbind  atomic.Pointer[func()]
}

// hooks is the application's hooks. Those in the places from firstNeeded up to own were
// appended while fx built what the registry's logger and handlers need.
type hooks struct {
	stophook.List
	firstNeeded, own int
}

func findHooks(lc fx.Lifecycle, shutdowner fx.Shutdowner) (hooks, error) {
	list, err := stophook.Find(lc, shutdowner)
	if err != nil {
		return hooks{}, err
	}
	return hooks{List: list, firstNeeded: list.Len()}, nil
}

// newHolder adds two hooks. One encloses all the others, so that the pools are open for
// every hook. The other starts in the module's place, after what the registry depends on.
func newHolder(lc fx.Lifecycle, all hooks) *holder {
	h := &holder{hooks: all, drainsPlaced: map[drainPoint]bool{}}
	all.Prepend(lc, fx.Hook{OnStart: h.guard, OnStop: stophook.Exempt(h.stop)})
	h.hooks.firstNeeded, h.hooks.own = all.firstNeeded+1, all.Len()
	lc.Append(fx.Hook{OnStart: h.start})
	return h
}

// guard has every stop hook wait for the pools, and binds package async.
func (h *holder) guard(ctx context.Context) error {
	if h.started.Swap(true) {
		return errors.New("poolhouse: pools cannot start a second time; build a new application")
	}
	h.hooks.Precede(func(ctx context.Context, name string, place int) error {
		return inside.Of(h.pools).BeforeStopHook(ctx, name, h.hooks.firstNeeded <= place && place < h.hooks.own)
	})
	if err := h.bind(); err != nil {
		// fx does not stop a hook that failed, and constructors may have submitted tasks.
		return errors.Join(err, h.stop(ctx))
	}
	return nil
}

func (h *holder) bind() error {
	if !h.global || h.unbind.Load() != nil {
		return nil
	}
	unbind, err := async.Bind(h.pools)
	if err == nil {
		h.unbind.Store(&unbind)
	}
	return err
}

func (h *holder) start(ctx context.Context) error {
	if err := requireModules(h.pools); err != nil {
		return err
	}
	if err := startSources(ctx, h.pools); err != nil {
		return err
	}
	h.warnOfUnplacedDrains()
	h.warnIfDrainMayBeCut(h.longestAwait)
	h.warnIfKillMayComeFirst()
	h.pools.Prestart()
	return nil
}

func (h *holder) stop(ctx context.Context) error {
	defer h.release()
	return h.pools.Shutdown(ctx)
}

// release unbinds package async, if the holder bound it.
func (h *holder) release() {
	if unbind := h.unbind.Load(); unbind != nil {
		(*unbind)()
	}
	binding.FlushRefusals()
}
