package health

import (
	"errors"
	"fmt"
	"net/http"
)

var (
	errNoRegistry = errors.New("health.NewMonitor was given a nil registry")
	errStarting   = errors.New("the application has not started yet")
	errStopping   = errors.New("the application is stopping")
	errDraining   = errors.New("the pools are draining")
	errShutDown   = errors.New("the pools have been shut down")
)

// Ready returns nil if the service should be sent requests. It returns an error
// before fx has started the monitor, and once the shutdown has begun.
//
// No verdict makes it fail. Overload or a lost database hits all replicas at
// once, and taking them all out of service would make that worse.
func (m *Monitor) Ready() error {
	switch {
	case m.pools == nil:
		return errNoRegistry
	case isClosed(m.inside.Closed()):
		return errShutDown
	case isClosed(m.inside.Draining()):
		return errDraining
	case m.stopping.Load():
		return errStopping
	case m.starting.Load():
		return errStarting
	}
	return nil
}

// ServeHTTP answers a readiness probe: 200 if [Monitor.Ready] returns nil, and
// otherwise 503 with the reason. The answer says nothing about any task, so it
// may be public.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := m.Ready(); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ready")
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
