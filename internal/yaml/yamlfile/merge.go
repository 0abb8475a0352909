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

// name returns the key's text. A byte-order mark is left in front of a key
// when files are joined with cat.
func (p pair) name() string { return strings.TrimPrefix(resolve(p.key).Value, "\uFEFF") }

func (p pair) isMerge() bool { return resolve(p.key).Tag == "!!merge" }

// appendPairs appends a mapping's pairs in order of precedence: its own, then
// those of each mapping that it merges. merging holds the mappings that led here.
func (f *File) appendPairs(pairs []pair, mapping *yaml.Node, merging []*yaml.Node) []pair {
	var merges []pair
	for keyAndValue := range slices.Chunk(mapping.Content, 2) {
		p := pair{keyAndValue[0], keyAndValue[1], mapping}
		if !f.visit(p.key) || !f.visit(p.value) {
			return pairs
		}
		if p.isMerge() {
			merges = append(merges, p)
		} else {
			pairs = append(pairs, p)
		}
	}
	merging = append(merging, mapping)
	for _, merge := range merges {
		for _, source := range Items(merge.value) {
			switch {
			case !f.visit(source):
				return pairs
			case !IsMapping(source):
				f.Fail(f.At(source), fmt.Sprintf("found %s after <<, want a mapping to merge, such as *base", Describe(source)))
			case slices.Contains(merging, resolve(source)):
				f.Fail(f.At(source), "alias cycle: this mapping is merged into itself")
			case len(merging) > maxMergeDepth:
				f.Fail(f.At(source), fmt.Sprintf("merged aliases are nested more than %d deep, which is the limit", maxMergeDepth))
			default:
				pairs = f.appendPairs(pairs, resolve(source), merging)
			}
		}
	}
	return pairs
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
		for _, p := range f.appendPairs(nil, resolve(node), nil) {
			keys = append(keys, p.name())
		}
	}
	return keys
}
