package executor

import (
	"maps"

	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// lane lists the unfinished tasks of one key, oldest first. The first has the
// turn: it is running, or may start.
type lane = list.List[ticket]

// lanes has a lane for each busy key, and nothing for an idle one.
type lanes struct {
	byKey map[string]*lane
	peak  int
}

// holder returns the ticket whose turn it is, or nil if the key is free.
func (l *lanes) holder(key string) *ticket {
	if lane := l.byKey[key]; lane != nil {
		return lane.Front()
	}
	return nil
}

func (l *lanes) join(t *ticket) {
	t.lineUp()
	if t.lane = l.byKey[t.key]; t.lane == nil {
		if l.byKey == nil {
			l.byKey = map[string]*lane{}
		}
		t.lane = new(lane)
		l.byKey[t.key] = t.lane
		l.peak = max(l.peak, len(l.byKey))
	}
	t.lane.PushBack(&t.inLane, t)
}

// leave returns the ticket to which the turn passes from t, if any.
func (l *lanes) leave(t *ticket) *ticket {
	lane, hadTurn := t.lane, t.hasTurn()
	lane.Remove(&t.inLane)
	t.lane = nil
	if lane.Len() == 0 {
		l.forget(t.key)
	}
	if !hadTurn {
		return nil
	}
	return lane.Front()
}

func (l *lanes) forget(key string) {
	delete(l.byKey, key)
	if oversized(len(l.byKey), l.peak) {
		l.byKey, l.peak = maps.Collect(maps.All(l.byKey)), len(l.byKey)
	}
}

func (t *ticket) hasTurn() bool { return t.lane == nil || t.lane.Front() == t }
