//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/durable"
)

const (
	maxPerKeyVariable = "POOLHOUSE_CHAOS_MAX_PER_KEY"
	// rate is a little above that of storing, so it holds back the backlog that each fault leaves.
	rate = 110
)

func init() {
	most := cmp.Or(os.Getenv(maxPerKeyVariable), "1")
	if sharedSettings = fmt.Sprintf(", rateLimit: %d/s, maxPerKey: %s", rate, most); most != "1" {
		sharedSettings += ", order: fair"
	}
	keyOption = func(number int) durable.Option {
		switch key := keyOf(number); {
		case key == "":
			return durable.Option{}
		case !isUnique(key):
			return durable.Key(key)
		case number%2 == 0:
			return durable.Replace(key)
		default:
			return durable.Unique(key)
		}
	}
}

func keyOf(number int) string {
	switch {
	case number%3 == 1:
		return fmt.Sprint("ordered ", number%23)
	case number%9 == 2:
		return fmt.Sprint("unique ", number%7)
	}
	return ""
}

func isUnique(key string) bool { return strings.HasPrefix(key, "unique") }

func (h *history) mayBeMerged(w work) bool {
	return isUnique(keyOf(w.Task)) && slices.ContainsFunc(h.keyed, func(call event) bool { return call.Work == w })
}

// spansOf returns the work's runs, but for those of a frozen replica. One that was killed ends there.
func (h *history) spansOf(w work) (spans []run) {
	for _, r := range h.runs[w] {
		causes := h.causesOf(r)
		if slices.ContainsFunc(causes, func(f fault) bool { return f.kind == longFreeze }) {
			continue
		}
		if r.state == started && len(causes) > 0 {
			r.ended = causes[0].began
		}
		spans = append(spans, r)
	}
	return spans
}

// isUnfinished reports whether the work surely was at that time.
func (h *history) isUnfinished(w work, at time.Time) bool {
	return slices.ContainsFunc(h.spansOf(w), func(r run) bool { return r.ended.After(at) }) ||
		!slices.ContainsFunc(h.runs[w], func(r run) bool { return r.state == finished && !r.ended.After(at) })
}

// keyViolations describes each way in which the history breaks the rules of keys.
func (h *history) keyViolations(maxPerKey int) (found []string) {
	byKey := map[string][]event{}
	for _, call := range h.keyed {
		byKey[keyOf(call.Work.Task)] = append(byKey[keyOf(call.Work.Task)], call)
	}
	for key, calls := range byKey {
		var spans []run
		for _, call := range calls {
			spans = append(spans, h.spansOf(call.Work)...)
		}
		limit := maxPerKey
		if isUnique(key) {
			limit = 1
		}
		for _, call := range calls {
			for _, r := range h.spansOf(call.Work) {
				if beside := count(spans, func(other run) bool { return other.began.Before(r.began) && other.ended.After(r.began) }); beside >= limit {
					found = append(found, fmt.Sprintf("overlapped: %v started beside %d of key %q: %v", call.Work, beside, key, r))
				}
				if older := count(calls, func(other event) bool {
					return !isUnique(key) && other.At.Before(call.Began) && h.isUnfinished(other.Work, r.began)
				}); older >= limit {
					found = append(found, fmt.Sprintf("overtook: %v started with %d older of key %q unfinished: %v", call.Work, older, key, r))
				}
			}
			if isUnique(key) && !h.hasRunSince(key, call.Began) {
				found = append(found, fmt.Sprintf("unseen: no run of key %q began after %v was stored", key, call.Work))
			}
		}
	}
	slices.Sort(found)
	return found
}

func (h *history) hasRunSince(key string, since time.Time) bool {
	for w, runs := range h.runs {
		if slices.ContainsFunc(runs, func(r run) bool { return r.began.After(since) }) && keyOf(w.Task) == key {
			return true
		}
	}
	return false
}

func count[T any](all []T, counts func(T) bool) (n int) {
	for _, one := range all {
		if counts(one) {
			n++
		}
	}
	return n
}

// mostStarts is for tasks, in any two seconds.
func (h *history) mostStarts() (most int) {
	var starts []time.Time
	for w, runs := range h.runs {
		for _, r := range runs {
			if !w.isFiring() {
				starts = append(starts, r.began)
			}
		}
	}
	slices.SortFunc(starts, time.Time.Compare)
	for i, from := range starts {
		end, _ := slices.BinarySearchFunc(starts, from.Add(2*time.Second), time.Time.Compare)
		most = max(most, end-i)
	}
	return most
}

// rateViolations allows for the turns that are made up, and for a replica that wakes with a pool of tasks.
func (h *history) rateViolations() []string {
	if most := h.mostStarts(); most > 2*rate+rate/10+mostInFlight {
		return []string{fmt.Sprintf("too fast: %d starts in 2 s", most)}
	}
	return nil
}

func TestTheChecksTellKeptKeysFromBrokenOnes(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(second), 0) }
	ran := func(replica, from, to int) run { return run{replica, finished, at(from), at(to)} }
	ordered, unique := [2]int{1, 1 + 3*23}, [2]int{2, 2 + 9*7}
	for name, test := range map[string]struct {
		tasks         [2]int
		first, second []run
		want          string
	}{
		"in order":              {ordered, []run{ran(2, 10, 11)}, []run{ran(2, 12, 13)}, ""},
		"out of order":          {ordered, []run{ran(2, 14, 15)}, []run{ran(2, 12, 13)}, "overtook"},
		"repeated too late":     {ordered, []run{ran(2, 10, 11), ran(2, 14, 15)}, []run{ran(2, 12, 13)}, "overtook"},
		"beside a frozen run":   {ordered, []run{ran(1, 99, 130), ran(2, 115, 116)}, []run{ran(2, 117, 118)}, ""},
		"together":              {unique, []run{ran(2, 10, 13)}, []run{ran(3, 12, 14)}, "overlapped"},
		"merged":                {unique, []run{ran(2, 10, 11)}, nil, ""},
		"merged into a running": {unique, []run{ran(2, 2, 11)}, nil, "unseen"},
	} {
		first, second := work{Task: test.tasks[0]}, work{Task: test.tasks[1]}
		h := history{
			keyed:  []event{{Work: first, Began: at(0), At: at(1)}, {Work: second, Began: at(3), At: at(4)}},
			runs:   map[work][]run{first: test.first, second: test.second},
			faults: []fault{{longFreeze, 1, at(100), at(129)}},
		}
		if got, _, _ := strings.Cut(strings.Join(h.keyViolations(1), "\n"), ":"); got != test.want {
			t.Errorf("%s: got %q, want %q", name, h.keyViolations(1), test.want)
		}
	}
	h := history{runs: map[work][]run{{Task: 1}: slices.Repeat([]run{ran(1, 1, 2)}, 3*rate)}}
	if len(h.rateViolations()) == 0 {
		t.Error("three seconds' starts at once keep to the rate")
	}
}
