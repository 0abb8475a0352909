package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// maxMergeDepth is how deep merged mappings may merge others.
const maxMergeDepth = 100

// pair is a key and its value in owner: the mapping that was asked for, or
// one merged into it.
type pair struct{ key, value, owner *yaml.Node }

// name returns the key's text, without any byte-order mark in front of it.
func (p pair) name() string { return strings.TrimPrefix(resolve(p.key).Value, byteOrderMark) }

func (p pair) isMerge() bool { return resolve(p.key).Tag == "!!merge" }

// pairs returns a mapping's pairs in order of precedence: its own, then those
// of each mapping that it merges. A merged pair is left out if an earlier
// mapping has a key of the same name.
func (f *File) pairs(mapping *yaml.Node) []pair {
	m := merger{File: f}
	m.add(mapping, true)
	if len(m.merged) > 0 {
		owners := map[string]*yaml.Node{}
		m.found = slices.DeleteFunc(m.found, func(p pair) bool {
			owner, seen := owners[p.name()]
			if !seen {
				owners[p.name()] = p.owner
			}
			return seen && owner != p.owner
		})
	}
	if f.keys += len(m.found); f.keys > maxKeys {
		f.Fail(f.At(mapping), fmt.Sprintf("the file has more than %d keys to read, with aliases expanded, which is the limit", maxKeys))
	}
	return m.found
}

// merger gathers the pairs of one mapping.
type merger struct {
	*File
	found   []pair
	merging []*yaml.Node        // the mappings whose merges led to the present one
	merged  map[*yaml.Node]bool // the mappings whose pairs are already in found
}

// add visits a mapping and those that it merges. A mapping that is merged a
// second time still counts against the limit, but its pairs are not kept again.
func (m *merger) add(mapping *yaml.Node, keep bool) {
	var merges []*yaml.Node
	for keyAndValue := range slices.Chunk(mapping.Content, 2) {
		switch p := (pair{keyAndValue[0], keyAndValue[1], mapping}); {
		case !m.visit(p.key) || !m.visit(p.value):
			return
		case p.isMerge():
			merges = append(merges, p.value)
		case keep:
			m.found = append(m.found, p)
		}
	}
	m.merging = append(m.merging, mapping)
	for _, merge := range merges {
		for _, source := range Items(merge) {
			if !m.visit(source) {
				return
			}
			m.merge(source)
		}
	}
	m.merging = m.merging[:len(m.merging)-1]
}

func (m *merger) merge(source *yaml.Node) {
	switch mapping := resolve(source); {
	case !IsMapping(source):
		m.Fail(m.At(source), fmt.Sprintf("found %s after <<, want a mapping to merge, such as *base", Describe(source)))
	case slices.Contains(m.merging, mapping):
		m.Fail(m.At(source), "alias cycle: this mapping is merged into itself")
	case len(m.merging) > maxMergeDepth:
		m.Fail(m.At(source), fmt.Sprintf("merged aliases are nested more than %d deep, which is the limit", maxMergeDepth))
	case len(mapping.Content) == 0:
	case m.merged[mapping]:
		m.add(mapping, false)
	default:
		if m.merged == nil {
			m.merged = map[*yaml.Node]bool{}
		}
		m.merged[mapping] = true
		m.add(mapping, true)
	}
}

// visit counts a node against the limit on expansion, and reports whether
// reading may go on.
func (f *File) visit(node *yaml.Node) bool {
	if f.visited += len(resolve(node).Value) + 1; f.visited > maxExpansion {
		f.Fail(f.At(node), fmt.Sprintf("aliases expand the file past %d MiB, which is the limit", maxExpansion/mebibyte))
	}
	return !f.failed
}

// Keys returns the keys of a mapping, or nothing for any other node.
func (f *File) Keys(node *yaml.Node) (keys []string) {
	if IsMapping(node) {
		for _, p := range f.pairs(resolve(node)) {
			keys = append(keys, p.name())
		}
	}
	return keys
}
