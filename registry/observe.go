package registry

import "slices"

// observer is one call of Observe. Its fields are guarded by Registry.mu.
type observer struct {
	stops   []func() // one for each pool that it observes
	stopped bool
}

func (r inspector) Observe() (stop func()) {
	o := &observer{}
	r.mu.Lock()
	r.observers = append(r.observers, o)
	members := r.members() // Apply gives o the pools that are added from now on
	r.mu.Unlock()
	for _, m := range members {
		r.observe(o, m)
	}

	return func() {
		r.mu.Lock()
		r.observers = slices.DeleteFunc(r.observers, func(other *observer) bool { return other == o })
		stops := o.stops
		o.stops, o.stopped = nil, true
		r.mu.Unlock()
		for _, stop := range stops {
			stop()
		}
	}
}

func (r *Registry) observe(o *observer, m *member) {
	stop := m.inside.Observe()
	r.mu.Lock()
	stopped := o.stopped
	if !stopped {
		o.stops = append(o.stops, stop)
	}
	r.mu.Unlock()
	if stopped {
		stop()
	}
}
