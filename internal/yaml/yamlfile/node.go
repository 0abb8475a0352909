package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

// maxValueSize is the longest value that is read, in bytes.
const maxValueSize = 4096

// textTags are the tags under which a scalar means what it says.
var textTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!timestamp", "!!merge"}

// resolve follows an alias. An anchor cannot be put on an alias, so once is enough.
func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// IsMapping reports whether the node holds keys.
func IsMapping(node *yaml.Node) bool { return resolve(node).Kind == yaml.MappingNode }

// IsEmpty reports whether the node is null or blank.
func IsEmpty(node *yaml.Node) bool {
	if resolve(node).Kind != yaml.ScalarNode {
		return false
	}
	text, err := Text(node, "")
	return err == nil && strings.TrimSpace(text) == ""
}

// Text returns a scalar as it was written, or "" for null. For any other node
// it returns the error "found ..., want " followed by want.
func Text(node *yaml.Node, want string) (string, error) {
	switch node = resolve(node); {
	case node.Kind == yaml.ScalarNode && node.Tag == "!!null":
		return "", nil
	case node.Kind != yaml.ScalarNode || !slices.Contains(textTags, node.Tag):
		return "", fmt.Errorf("found %s, want %s", Describe(node), want)
	case len(node.Value) > maxValueSize:
		return "", fmt.Errorf("found a value of %d bytes, and the limit is %d", len(node.Value), maxValueSize)
	}
	return node.Value, nil
}

// Describe says what a node is, to follow "found".
func Describe(node *yaml.Node) string {
	switch node = resolve(node); {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case node.Style&yaml.TaggedStyle != 0:
		return fault.Quote(node.Value) + " with the tag " + fault.Quote(node.Tag)
	default:
		return fault.Quote(node.Value)
	}
}

// Items returns the items of a list, or else the node itself.
func Items(node *yaml.Node) []*yaml.Node {
	if list := resolve(node); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{node}
}
