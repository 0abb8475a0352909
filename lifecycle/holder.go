package lifecycle

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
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

func newHolder(lc fx.Lifecycle) *holder {
	h := &holder{drainsPlaced: map[drainPoint]bool{}}
	lc.Append(fx.Hook{OnStart: h.start, OnStop: h.stop})
	return h
}

func (h *holder) start(ctx context.Context) error {
	if h.started.Swap(true) {
		return errors.New("poolhouse: pools cannot start a second time; build a new application")
	}
	if err := h.open(ctx); err != nil {
		// fx does not stop a hook that failed, and constructors may have submitted tasks.
		return errors.Join(err, h.stop(ctx))
	}
	h.warnOfUnplacedDrains()
	h.warnIfDrainMayBeCut(h.longestAwait)
	h.warnIfKillMayComeFirst()
	h.pools.Prestart()
	return nil
}

// open takes the steps of the start that can fail.
func (h *holder) open(ctx context.Context) error {
	if err := requireModules(h.pools); err != nil {
		return err
	}
	if h.global {
		unbind, err := async.Bind(h.pools)
		if err != nil {
			return err
		}
		h.unbind.Store(&unbind)
	}
	return startSources(ctx, h.pools)
}

func (h *holder) stop(ctx context.Context) error {
	defer h.release()
	return h.pools.Shutdown(ctx)
}

// release unbinds package async, if the start hook bound it.
func (h *holder) release() {
	if unbind := h.unbind.Load(); unbind != nil {
		(*unbind)()
	}
}
