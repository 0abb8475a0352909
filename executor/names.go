package executor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// nameTable counts tasks by name, in bounded memory.
type nameTable struct {
	byName map[string]*inspect.NameStats
	latest *inspect.NameStats // spares a run of tasks with one name the lookup
}

func (n *nameTable) entry(name string) *inspect.NameStats {
	if n.latest == nil || n.latest.Name != name {
		if n.latest = n.byName[name]; n.latest == nil {
			n.latest = n.add(shorten(name, inspect.MaxNameLength))
		}
	}
	return n.latest
}

func (n *nameTable) add(name string) *inspect.NameStats {
	if n.byName[name] == nil && len(n.byName) >= inspect.MaxNames {
		name = inspect.OtherNames
	}
	if n.byName[name] == nil {
		if n.byName == nil {
			n.byName = map[string]*inspect.NameStats{}
		}
		name = strings.Clone(name) // it may be a part of a much longer string
		n.byName[name] = &inspect.NameStats{Name: name}
	}
	return n.byName[name]
}

func (n *nameTable) sorted() (all []inspect.NameStats) {
	for _, stats := range n.byName {
		all = append(all, *stats)
	}
	slices.SortFunc(all, func(a, b inspect.NameStats) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// shorten returns valid UTF-8 of at most that many bytes.
func shorten(text string, most int) string {
	if len(text) <= most {
		return strings.ToValidUTF8(text, "?")
	}
	return strings.ToValidUTF8(text[:most], "")
}

// noteFailure keeps the text of an attempt's error for the status page.
func (t *tally) noteFailure(name string, err error, retried, timedOut bool) {
	p := t.pool
	// Unlike a direct call, fmt survives an Error method that panics.
	failure := inspect.Failure{Time: time.Now(), Error: strings.Clone(shorten(fmt.Sprint(err), inspect.MaxErrorLength)), TimedOut: timedOut}
	failure.Stack = strings.Clone(shorten(stackOf(err), inspect.MaxStackLength))

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case t.observers == 0:
	case retried:
		t.names.entry(name).LastRetried = failure
	default:
		t.names.entry(name).LastFailure = failure
	}
}

// stackOf returns the stack of the panic in err, or "".
func stackOf(err error) (stack string) {
	// A nil pointer returned as an error panics in its Unwrap.
	_ = try(func() {
		if crash, ok := errors.AsType[*PanicError](err); ok {
			stack = string(crash.Stack)
		}
	})
	return stack
}
