// Package pertask holds the settings that a pool's tasks have of their own, in a form
// that leaves executor.Settings comparable.
package pertask

import (
	"iter"
	"maps"
	"slices"
	"time"
	"unique"
)

// Own is what is set for the tasks of one name. The rest is left to the pool.
type Own struct {
	Timeout, Backoff, MaxBackoff Optional[time.Duration]
	Attempts                     Optional[int]
	Multiplier, Jitter           Optional[float64]
	// DefaultMaxBackoff is the pool's maxBackoff if that is only a default, or else 0.
	// While the pool keeps that value, it gives way to a longer Backoff.
	DefaultMaxBackoff time.Duration
}

// Optional tells a zero that was chosen from a value that was left out.
type Optional[T any] struct {
	Value T
	IsSet bool
}

// Or returns the value if it is set, and otherwise fallback.
func (o Optional[T]) Or(fallback T) T {
	if o.IsSet {
		return o.Value
	}
	return fallback
}

// Table has an [Own] for each name, and never changes. It is a search tree of interned
// nodes, so two tables with the same contents are ==. The zero value is empty.
type Table struct{ root unique.Handle[node] }

type node struct {
	name          string
	own           Own
	before, after Table
}

// NewTable returns a table with the map's contents.
func NewTable(byName map[string]Own) Table { return build(slices.Sorted(maps.Keys(byName)), byName) }

func build(names []string, byName map[string]Own) Table {
	if len(names) == 0 {
		return Table{}
	}
	i := len(names) / 2
	return Table{unique.Make(node{names[i], byName[names[i]], build(names[:i], byName), build(names[i+1:], byName)})}
}

// Find returns the zero Own if the table lacks the name.
func (t Table) Find(name string) (_ Own, found bool) {
	for t != (Table{}) {
		switch n := t.root.Value(); {
		case name < n.name:
			t = n.before
		case name > n.name:
			t = n.after
		default:
			return n.own, true
		}
	}
	return Own{}, false
}

// Names yields the names, sorted.
func (t Table) Names() iter.Seq[string] { return func(yield func(string) bool) { t.walk(yield) } }

func (t Table) walk(yield func(string) bool) bool {
	if t == (Table{}) {
		return true
	}
	n := t.root.Value()
	return n.before.walk(yield) && yield(n.name) && n.after.walk(yield)
}

// Holder hides a [Table] in a public struct. Embed it under an unexported name.
type Holder struct{ held Table }

func (h *Holder) table() *Table { return &h.held }

// Of returns the table of settings, or of a pool that embeds them.
func Of(settings interface{ table() *Table }) *Table { return settings.table() }
