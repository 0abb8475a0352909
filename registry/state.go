package registry

import "time"

// shutdownState is what all the drains of a registry share. The channels never
// change, and the other fields are guarded by Registry.mu.
type shutdownState struct {
	announced chan struct{} // closed when the budget starts
	poolsTold chan struct{} // closed when the first drain has told the parts and pools
	closed    chan struct{} // closed when a Shutdown has closed the pools and parts

	began     time.Time // when the budget started; from then on no setting changes
	pausedAt  time.Time // when PauseBudget stopped its clock; zero while it runs
	drained   bool      // whether any drain has begun
	active    []*drain  // the drains that are waiting
	lostWork  bool      // whether any drain has lost work
	cutLogged bool
	isClosed  bool
}

func newShutdownState() shutdownState {
	return shutdownState{announced: make(chan struct{}), poolsTold: make(chan struct{}), closed: make(chan struct{})}
}

func (s *shutdownState) hasBegun() bool { return !s.began.IsZero() }

func (r inspector) Draining() <-chan struct{} { return r.shutdown.announced }
func (r inspector) Closed() <-chan struct{}   { return r.shutdown.closed }

func (r inspector) IsClosed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shutdown.isClosed
}

func (r *Registry) markClosed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.shutdown.isClosed {
		r.shutdown.isClosed = true
		close(r.shutdown.closed)
	}
}

func (r *Registry) isDraining() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shutdown.hasBegun()
}
