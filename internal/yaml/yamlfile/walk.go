package yamlfile

import (
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

// Place is a point in the structure that a caller of [Walk] expects.
type Place[P any] interface {
	// Descend returns the place that a key, as written, leads to. below lists the
	// keys of its value, for a key that could be read in two ways.
	Descend(key string, below func() []string) P
	// Path is the same for all spellings of a place. It is "" for a key of
	// the application's own, which is not checked for being set twice.
	Path() string
	// HasKeys reports whether a mapping here should be walked.
	HasKeys() bool
}

// Entry is a key that a walk found.
type Entry[P any] struct {
	Place P
	// Name is the key as it was written.
	Name       string
	Key, Value *yaml.Node

	merged bool // the key came through <<, so any key that did not overrides it
}

// Merged reports whether the entry came through <<.
func (e Entry[P]) Merged() bool { return e.merged }

// Walk returns the entries of a document, each mapping before its keys. It
// reports a key that is set twice, in any spelling, and keeps the first. It
// returns nothing once the file has failed.
func Walk[P Place[P]](f *File, document *yaml.Node, root P) []Entry[P] {
	switch {
	case f.failed || IsEmpty(document):
		return nil
	case !IsMapping(document):
		f.Fail(f.At(document), fmt.Sprintf("found %s at the top of the document, want YAML keys such as \"name: value\"", Describe(document)))
		return nil
	}
	w := walker[P]{File: f, leaves: map[string]int{}}
	if w.walk(Entry[P]{Place: root, Value: document}, nil); f.failed {
		return nil
	}
	return w.entries
}

type walker[P Place[P]] struct {
	*File
	entries []Entry[P]
	leaves  map[string]int // path to index in entries
}

func (w *walker[P]) walk(parent Entry[P], ancestors []*yaml.Node) {
	mapping := resolve(parent.Value)
	if slices.Contains(ancestors, mapping) {
		w.Fail(w.At(parent.Value), "alias cycle: this mapping contains itself")
		return
	}
	siblings := map[string]pair{}
	pairs := w.pairs(mapping)
	if w.failed {
		return
	}
	w.entries = slices.Grow(w.entries, len(pairs))
	for _, p := range pairs {
		if w.failed {
			return
		}
		place := parent.Place.Descend(p.name(), func() []string { return w.Keys(p.value) })
		entry := Entry[P]{place, p.name(), p.key, p.value, parent.merged || p.owner != mapping}
		path := entry.Place.Path()
		if first, repeated := siblings[path]; repeated && path != "" {
			// A repeat from another mapping is a merged key that is overridden.
			if first.owner == p.owner && first.key != p.key {
				w.reportTwice(first.name(), first.key, entry)
			}
			continue
		}
		siblings[path] = p
		w.add(entry)
		if entry.Place.HasKeys() && IsMapping(entry.Value) {
			w.walk(entry, append(ancestors, mapping))
		}
	}
}

// add records an entry. Dotted keys let a value be set from several mappings,
// so values are compared across the document.
func (w *walker[P]) add(entry Entry[P]) {
	path := entry.Place.Path()
	i, repeated := w.leaves[path]
	switch {
	case path == "" || entry.Place.HasKeys():
		w.entries = append(w.entries, entry)
	case !repeated:
		w.leaves[path] = len(w.entries)
		w.entries = append(w.entries, entry)
	case entry.merged:
	case w.entries[i].merged:
		w.entries[i] = entry
	default:
		w.reportTwice(w.entries[i].Name, w.entries[i].Key, entry)
	}
}

func (w *walker[P]) reportTwice(firstName string, firstKey *yaml.Node, second Entry[P]) {
	w.Report(second.Key, second.Place.Path(), fmt.Sprintf("set twice, as %s on line %d and as %s on line %d; keep one",
		fault.Quote(firstName), firstKey.Line, fault.Quote(second.Name), second.Key.Line))
}
