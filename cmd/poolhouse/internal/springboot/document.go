package springboot

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// property is a key of one of Boot's files, with its value. A value from a
// .properties file is held as a quoted YAML string.
type property struct {
	place
	file       string
	key, value *yaml.Node
}

func (p *property) at(node *yaml.Node) fault.Position {
	return fault.Position{File: p.file, Line: node.Line, Column: node.Column}
}

// document is a file, or a part of one between separators.
type document struct {
	from       source
	properties []*property

	// wanted holds the files that spring.config.import names, once followed is
	// true. imported holds the documents read for them, lowest precedence first.
	followed bool
	wanted   []source
	imported []*document
}

// list returns the properties that make up the list at a path: the one that
// has the path itself, or else path[0], path[1] and so on.
func (d *document) list(path string) []*property {
	var members []*property
	for _, p := range d.properties {
		if within(p.path, path) && cutIndex(p.path) == path {
			members = append(members, p)
		}
	}
	return asList(members)
}

func asList(members []*property) []*property {
	members = slices.DeleteFunc(members, func(p *property) bool { return yamlfile.IsMapping(p.value) })
	slices.SortStableFunc(members, func(a, b *property) int { return cmp.Compare(index(a.path), index(b.path)) })
	if len(members) > 0 && index(members[0].path) < 0 {
		return members[:1]
	}
	return members
}

// index returns the number that a dotted name ends with, or -1.
func index(name string) int {
	if n, err := strconv.ParseUint(name[strings.LastIndexByte(name, '.')+1:], 10, 31); err == nil {
		return int(n)
	}
	return -1
}

// cutIndex returns a dotted name without the number that it ends with.
func cutIndex(name string) string {
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 && index(name) >= 0 {
		return name[:dot]
	}
	return name
}

// settings is documents laid over each other.
type settings struct {
	documents []*document // lowest precedence first
	scalars   map[string]*property
}

// list returns the list at a path from the highest document that has one. Boot
// never joins the lists of several documents.
func (s *settings) list(path string) []*property {
	for _, d := range slices.Backward(s.documents) {
		if members := d.list(path); len(members) > 0 {
			return members
		}
	}
	return nil
}

// isCanonical reports whether a name is in lower case with dashes. Only then
// does Boot let a placeholder find the name's other spellings.
func isCanonical(name string) bool {
	return strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-.[]") == ""
}

// lookup returns the property that has a name and a single value, or nil.
func (s *settings) lookup(name string) *property {
	if s.scalars == nil {
		s.index()
	}
	if isCanonical(name) {
		name = pathOf(name)
	}
	return s.scalars[name]
}

func (s *settings) index() {
	s.scalars = map[string]*property{}
	for _, d := range s.documents {
		for _, p := range d.properties {
			if unaliased(p.value).Kind == yaml.ScalarNode {
				s.scalars[p.path], s.scalars[p.name] = p, p
			}
		}
	}
}
