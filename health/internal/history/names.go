package history

import (
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// batchLength is how long a name's outcomes are added up before a new batch begins.
const batchLength = 10 * time.Second

// Outcomes counts the tasks that ended.
type Outcomes struct{ Succeeded, Failed uint64 }

func outcomesOf(stats *inspect.NameStats) Outcomes {
	return Outcomes{stats.Succeeded, stats.Failed - stats.Excused}
}

// Total is how many ended either way.
func (o Outcomes) Total() uint64 { return o.Succeeded + o.Failed }

func (o Outcomes) plus(other Outcomes) Outcomes {
	return Outcomes{o.Succeeded + other.Succeeded, o.Failed + other.Failed}
}

// Names keeps the outcomes of each task name for the last [Length]. The pool
// bounds the number of names.
type Names map[string]*nameHistory

type nameHistory struct {
	recorded Outcomes // the pool's totals at the last call to Record
	batches  []batch  // oldest first
}

type batch struct {
	began time.Time
	Outcomes
}

// NewNames returns a history that leaves out what these names have counted so far.
func NewNames(names []inspect.NameStats) Names {
	n := Names{}
	for i := range names {
		n[names[i].Name] = &nameHistory{recorded: outcomesOf(&names[i])}
	}
	return n
}

// Record adds the tasks that have ended since the last call.
func (n Names) Record(now time.Time, names []inspect.NameStats) {
	for i := range names {
		stats := &names[i]
		h := n[stats.Name]
		if h == nil {
			h = &nameHistory{}
			n[stats.Name] = h
		}
		added := h.unrecorded(stats)
		h.recorded = outcomesOf(stats)
		h.batches = slices.DeleteFunc(h.batches, func(b batch) bool { return now.Sub(b.began) > Length })
		if added.Total() == 0 {
			continue
		}
		if len(h.batches) == 0 || now.Sub(h.batches[len(h.batches)-1].began) >= batchLength {
			h.batches = append(h.batches, batch{began: now})
		}
		last := &h.batches[len(h.batches)-1]
		last.Outcomes = last.plus(added)
	}
}

// Latest returns a name's outcomes during the last d, and reaches further back
// until there are atLeast that many. stats is the name's present state.
func (n Names) Latest(now time.Time, stats *inspect.NameStats, d time.Duration, atLeast uint64) Outcomes {
	h := n[stats.Name]
	if h == nil {
		return outcomesOf(stats)
	}
	sum := h.unrecorded(stats)
	for _, b := range slices.Backward(h.batches) {
		if age := now.Sub(b.began); age > Length || age > d && sum.Total() >= atLeast {
			break
		}
		sum = sum.plus(b.Outcomes)
	}
	return sum
}

func (h *nameHistory) unrecorded(stats *inspect.NameStats) Outcomes {
	now := outcomesOf(stats)
	return Outcomes{now.Succeeded - min(now.Succeeded, h.recorded.Succeeded), now.Failed - min(now.Failed, h.recorded.Failed)}
}
