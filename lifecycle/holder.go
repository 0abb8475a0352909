package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/registry"
)

// holder stands in for the registry while the graph is being built, and has the
// module's hook. DrainBefore depends on it rather than on the registry: if the
// registry needs the decorated value, fx would silently build it twice.
type holder struct {
	// Written while the graph is built, before any hook runs.
	pools        *registry.Registry
	log          *zap.Logger
	global       bool
	longestAwait time.Duration
	stopTimeout  stopTimeout
	drainsWanted []drainPoint
	drainsPlaced map[drainPoint]bool

	mu      sync.Mutex // fx abandons a hook that times out, so hooks can overlap
	started bool
	unbind  func()
}

func newHolder(lc fx.Lifecycle) *holder {
	h := &holder{drainsPlaced: map[drainPoint]bool{}, unbind: func() {}}
	lc.Append(fx.Hook{OnStart: h.start, OnStop: h.stop})
	return h
}

func (h *holder) start(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.started {
		return errors.New("poolhouse: pools cannot start a second time; build a new application")
	}
	h.started = true
	if h.global {
		unbind, err := async.Bind(h.pools)
		if err != nil {
			// fx does not stop a hook that failed, and constructors may have submitted tasks.
			return errors.Join(err, h.pools.Shutdown(ctx))
		}
		h.unbind = unbind
	}
	h.warnOfUnplacedDrains()
	h.warnIfDrainMayBeCut(h.longestAwait)
	h.pools.Prestart()
	return nil
}

func (h *holder) stop(ctx context.Context) error {
	h.mu.Lock()
	unbind := h.unbind
	h.mu.Unlock()
	defer unbind()
	return h.pools.Shutdown(ctx)
}
