package poolkey

import (
	"cmp"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// Table holds the keys of one type of [Target].
type Table struct {
	// Keys is in the order in which settings are shown.
	Keys      []*Key
	spellings map[string]Spelling
	sections  []string // names beside the keys that hold keys of another table
}

func newTable(keys ...*Key) *Table {
	t := &Table{Keys: keys, spellings: map[string]Spelling{}}
	for _, key := range keys {
		t.spellings[fold(key.Name)] = Spelling{Key: key}
		for _, alias := range key.Aliases {
			t.spellings[fold(alias)] = Spelling{key, strings.HasSuffix(alias, "Seconds")}
		}
	}
	return t
}

func (t *Table) withSection(name string) *Table {
	t.sections = append(t.sections, name)
	return t
}

// fold also drops dots, so that a variable's RETRY_BACKOFF is retry.backoff.
func fold(name string) string { return spelling.Fold(strings.ReplaceAll(name, ".", "")) }

// Find returns the key that name spells, whatever its case, '-' and '_'.
func (t *Table) Find(name string) (Spelling, bool) {
	s, found := t.spellings[fold(name)]
	return s, found
}

// Names returns the name of each key. The keys of a group count as one.
func (t *Table) Names() (names []string) {
	for _, key := range t.Keys {
		name, _, _ := strings.Cut(key.Name, ".")
		names = append(names, name)
	}
	return append(slices.Compact(names), t.sections...)
}

// Under returns the names of the keys in a group, such as retry. It returns nil for any other name.
func (t *Table) Under(group string) (names []string) {
	for _, key := range t.Keys {
		if name, found := strings.CutPrefix(key.Name, group+"."); found {
			names = append(names, name)
		}
	}
	return names
}

// Hint says what to write instead of a name that is no key.
func (t *Table) Hint(unknown string) string {
	var aliases []string
	names := slices.Clone(t.sections)
	for _, key := range t.Keys {
		names = append(names, key.Name)
		aliases = append(aliases, key.Aliases...)
	}
	// These are too many edits apart to be found otherwise.
	unknown = strings.NewReplacer("retries", Retry, "circuitbreaker", Breaker, "adaptive", Growth.Name).Replace(spelling.Fold(unknown))
	return cmp.Or(
		spelling.Suggest(unknown, append(aliases, names...)),
		spelling.Suggest(unknown, names),
		"want "+spelling.OneOf(t.Names()))
}
