//go:build unix

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// A task is in flight from its fetch until its result is written, and a handler sees
// neither moment. margin is how far they may be from its run on a busy machine. It
// cannot hide many repeats, since a replica has at most mostInFlight tasks.
const (
	margin       = 3 * time.Second
	mostInFlight = largestPool + 1
)

// explains reports whether the fault may have cost the run its result.
func (f fault) explains(r run) bool {
	lastStart := f.ended
	if f.kind == longFreeze {
		lastStart = lastStart.Add(margin) // it may start what it had fetched before it sees the time
	}
	inFlight := r.began.Before(lastStart) && (r.state == started || r.ended.After(f.began.Add(-margin)))
	switch f.kind {
	case kill, longFreeze:
		return inFlight && r.replica == f.replica
	case terminate:
		return inFlight && r.replica == f.replica && r.state != finished // a drain writes every result
	case outage:
		return inFlight && r.state != started // only its own replica's end explains a run that never ended
	}
	return false
}

// violations describes each way in which the history breaks the promise.
func (h *history) violations() (found []string) {
	for _, w := range h.stored {
		if len(h.runs[w]) == 0 && !h.mayBeMerged(w) {
			found = append(found, fmt.Sprintf("lost: %v was stored, and never started", w))
		}
	}
	repeatsByFault := map[fault]int{}
	for w, runs := range h.runs {
		if !h.hasFinished(w) {
			found = append(found, fmt.Sprintf("lost: %v never finished: %v", w, runs))
		}
		// One run counts. Each of the others needs a fault to explain it.
		unexplained := slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return len(h.causesOf(r)) > 0 })
		switch {
		case len(unexplained) > 1 && w.isFiring():
			found = append(found, fmt.Sprintf("doubled: %v ran again without a fault: %v", w, runs))
		case len(unexplained) > 1:
			found = append(found, fmt.Sprintf("repeated: %v ran again without a fault: %v", w, runs))
		case len(unexplained) == 1 && unexplained[0].state != finished:
			found = append(found, fmt.Sprintf("interrupted: %v was stopped without a fault: %v", w, runs))
		case len(unexplained) == 1:
			for _, r := range runs {
				if causes := h.causesOf(r); len(causes) == 1 {
					repeatsByFault[causes[0]]++
				}
			}
		}
	}
	for f, repeats := range repeatsByFault {
		most := mostInFlight
		if f.kind == outage {
			most *= replicas
		}
		if repeats > most {
			found = append(found, fmt.Sprintf("too many repeats: %d, where at most %d tasks were in flight, after %v", repeats, most, f))
		}
	}
	slices.Sort(found)
	return found
}

func (h *history) causesOf(r run) (causes []fault) {
	for _, f := range h.faults {
		if f.explains(r) {
			causes = append(causes, f)
		}
	}
	return causes
}

func TestTheChecksTellAKeptPromiseFromABrokenOne(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	cut := run{1, started, at(99), time.Time{}}
	cancelled := run{1, interrupted, at(99), at(100)}
	justDone := run{1, finished, at(98), at(99)}
	longDone := run{1, finished, at(10), at(11)}
	again := run{2, finished, at(120), at(121)}
	for name, test := range map[string]struct {
		fault faultKind
		runs  []run
		tasks int // how many have those runs, beyond the first
		want  string
	}{
		"killed and rerun":           {fault: kill, runs: []run{cut, again}},
		"killed before the result":   {fault: kill, runs: []run{justDone, again}},
		"handed back by a drain":     {fault: terminate, runs: []run{cancelled, again}},
		"never started":              {fault: kill, want: "lost"},
		"killed and forgotten":       {fault: kill, runs: []run{cut}, want: "lost"},
		"done long before the kill":  {fault: kill, runs: []run{longDone, again}, want: "repeated"},
		"another replica was killed": {fault: kill, runs: []run{{3, finished, at(98), at(99)}, again}, want: "repeated"},
		"rerun twice for one kill":   {fault: kill, runs: []run{cut, again, again}, want: "repeated"},
		"done during a drain":        {fault: terminate, runs: []run{justDone, again}, want: "repeated"},
		"rerun after a resize":       {fault: resize, runs: []run{cancelled, again}, want: "repeated"},
		"rerun after a short freeze": {fault: shortFreeze, runs: []run{justDone, again}, want: "repeated"},
		"cancelled for no reason":    {fault: kill, runs: []run{{2, interrupted, at(10), at(11)}, justDone}, want: "interrupted"},
		"more than were in flight":   {fault: kill, runs: []run{justDone, again}, tasks: mostInFlight, want: "too many repeats"},
	} {
		h := history{runs: map[work][]run{}, faults: []fault{{test.fault, 1, at(100), at(101)}}}
		for i := range test.tasks + 1 {
			w := work{Task: i + 1}
			h.stored = append(h.stored, w)
			if test.runs != nil {
				h.runs[w] = test.runs
			}
		}
		if got, _, _ := strings.Cut(strings.Join(h.violations(), "\n"), ":"); got != test.want {
			t.Errorf("%s: got %q, want %q", name, h.violations(), test.want)
		}
	}
}
