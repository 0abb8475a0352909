package memory

import (
	"context"
	"slices"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// lineName has the name of the task only for a unique key.
type lineName struct{ key, uniqueTo string }

// line has the tasks with one key, in order. Those that have ended stay until an admission comes to them.
type line struct {
	lineName
	pool           *pool
	admitted, held []*task
}

func (e *engine) lineLocked(t storage.Task) *line {
	p, name := e.poolLocked(t.Pool), lineName{}
	if t.Key != nil {
		name.key = *t.Key
	} else {
		name = lineName{*t.Unique, t.Name}
	}
	if p.lines[name] == nil {
		p.lines[name] = &line{lineName: name, pool: p}
	}
	return p.lines[name]
}

// look has the next admission see to the line. After a task's end, the next one has had to wait.
func (l *line) look(afterAnEnd bool) { l.pool.looks[l] = l.pool.looks[l] || afterAnEnd }

func (l *line) all() []*task { return slices.Concat(l.admitted, l.held) }

func (l *line) join(t *task) {
	l.held = append(l.held, t)
	l.look(false)
}

func (l *line) leave(t *task) {
	isIt := func(other *task) bool { return other == t }
	l.admitted, l.held = slices.DeleteFunc(l.admitted, isIt), slices.DeleteFunc(l.held, isIt)
}

// unstarted returns the tasks that wait for their first attempt.
func (l *line) unstarted() []*task {
	return slices.DeleteFunc(l.all(), func(t *task) bool { return t.State.HasEnded() || t.Attempts+t.Crashes+t.interruptions+t.snoozedIn > 0 })
}

func hasEnded(t *task) bool { return t.State.HasEnded() }

func (e *engine) Admit(_ context.Context, admission storage.Admission) (more bool, _ error) {
	e.mu.Lock()
	defer e.announceAndUnlock()
	p := e.poolLocked(admission.Pool)
	if admission.Lowered {
		for _, l := range p.lines {
			e.holdSurplusLocked(l, admission.MaxPerKey)
		}
		p.maxPerKey = 0
	}
	if admission.MaxPerKey > max(p.maxPerKey, 1) {
		p.maxPerKey = admission.MaxPerKey
	}
	for l, afterAnEnd := range p.looks {
		most := admission.MaxPerKey
		if l.uniqueTo != "" {
			most = 1
			e.mergeLocked(l)
		}
		e.promoteLocked(l, most, admission.Fair && afterAnEnd)
	}
	clear(p.looks)
	return false, nil
}

func (e *engine) holdSurplusLocked(l *line, most int) {
	if len(l.admitted) <= most {
		return
	}
	for _, t := range l.admitted[most:] {
		if t.heldAgain = true; t.State == storage.Due {
			e.moveLocked(t, storage.Held, t.Due)
		}
	}
	l.admitted, l.held = l.admitted[:most], slices.Concat(l.admitted[most:], l.held)
}

// mergeLocked keeps the last that replaces, or else the first.
func (e *engine) mergeLocked(l *line) {
	copies := l.unstarted()
	var kept *task
	for _, t := range copies {
		if kept == nil || t.replaces {
			kept = t
		}
	}
	for _, t := range copies {
		if t != kept {
			e.moveLocked(t, storage.Cancelled, t.Due)
			e.deleteLocked(t)
			e.merged[t.ID] = kept.ID
		}
	}
	l.held = slices.DeleteFunc(l.held, hasEnded)
}

func (e *engine) promoteLocked(l *line, most int, toTheBack bool) {
	for l.admitted = slices.DeleteFunc(l.admitted, hasEnded); len(l.admitted) < most && len(l.held) > 0; l.held = l.held[1:] {
		t := l.held[0]
		if hasEnded(t) {
			continue
		}
		l.admitted, t.heldAgain, t.admitted = append(l.admitted, t), false, now()
		if t.State == storage.Held && toTheBack && t.Due.Before(t.admitted) {
			e.moveLocked(t, storage.Due, t.admitted)
		} else if t.State == storage.Held {
			e.moveLocked(t, storage.Due, t.Due)
		}
	}
}

func (e *engine) Sweep(_ context.Context, pools []string, thorough bool) error {
	e.mu.Lock()
	found := false
	for _, name := range pools {
		for _, l := range e.poolLocked(name).lines {
			if (thorough || len(l.held) > 0) && slices.ContainsFunc(l.admitted, hasEnded) {
				l.look(true)
				found = true
			}
		}
	}
	if found {
		e.announceAndUnlock()
	} else {
		e.mu.Unlock()
	}
	return nil
}

func (e *engine) Withdraw(_ context.Context, route storage.Route, key string) (found bool, _ error) {
	e.mu.Lock()
	defer e.announceAndUnlock()
	waiting := e.lineLocked(storage.Task{Pool: route.Pool, Name: route.Name, Unique: &key}).unstarted()
	for _, t := range waiting {
		e.cancelLocked(t)
	}
	return len(waiting) > 0, nil
}
