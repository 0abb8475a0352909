package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

const activate = "spring.config.activate."

// conditions are the keys, folded, with which Spring Boot limits a document, and
// what each limits it to. The last is the form of Boot before 2.4.
var conditions = map[string]string{
	activate + "onprofile":       "profile",
	activate + "oncloudplatform": "cloud platform",
	"spring.profiles":            "profile",
}

// checkConditions refuses a document that has our keys and a condition. Its author
// expects it to be left out at times, and it never would be. A file's only document
// gets a warning instead, since the program chooses whether to load that file.
func (r *reader) checkConditions(file *yamlfile.File, ours []*yaml.Node) {
	alone := len(slices.DeleteFunc(slices.Clone(file.Documents), yamlfile.IsEmpty)) == 1
	for _, document := range ours {
		switch key, limit := findCondition(document, "", map[visit]bool{}); {
		case key == nil:
		case alone:
			r.warnings = append(r.warnings, fault.Warning{Message: fmt.Sprintf(
				"%v: this file is for the %s, but its executors apply wherever it is loaded; "+
					"pass it to config.Load only there, and remove the condition", file.At(key), limit)})
		default:
			file.Report(key, "", fmt.Sprintf("this document is for the %s, but its executors would apply everywhere; "+
				"move them to a file of their own, and pass that to config.Load only there, after the base file", limit))
		}
	}
}

// visit is a mapping, and the path by which it was reached.
type visit struct {
	mapping *yaml.Node
	prefix  string
}

// findCondition returns the key that limits a document, or nil, and the limit in words.
// It is no [yamlfile.Walk]: the keys are the application's, and a flaw in them must
// not fail the file.
func findCondition(node *yaml.Node, prefix string, seen map[visit]bool) (key *yaml.Node, limit string) {
	if node.Alias != nil {
		node = node.Alias
	}
	if node.Kind != yaml.MappingNode || seen[visit{node, prefix}] {
		return nil, ""
	}
	seen[visit{node, prefix}] = true
	for pair := range slices.Chunk(node.Content, 2) {
		name, _, _ := strings.Cut(strings.TrimPrefix(pair[0].Value, "\uFEFF"), "[") // on-profile[0] is an item of a list
		path := prefix + spelling.Fold(name)
		switch {
		case pair[0].Tag == "!!merge":
			for _, merged := range yamlfile.Items(pair[1]) {
				if key, limit = findCondition(merged, prefix, seen); key != nil {
					break
				}
			}
		case conditions[path] != "":
			if names := namesIn(pair[1]); names != "" {
				key, limit = pair[0], conditions[path]+" "+fault.Quote(names)
			}
		case strings.HasPrefix(activate, path+"."):
			key, limit = findCondition(pair[1], path+".", seen)
		}
		if key != nil {
			break
		}
	}
	return key, limit
}

// namesIn joins a condition's names. A mapping, as in spring.profiles.active, has none.
func namesIn(value *yaml.Node) string {
	var names []string
	for _, item := range yamlfile.Items(value) {
		name, err := yamlfile.Text(item, "")
		if item = cmp.Or(item.Alias, item); err != nil && item.Kind == yaml.ScalarNode {
			name = strings.TrimSpace(item.Tag + " " + item.Value) // without quotes, !prod is a tag
		}
		if strings.TrimSpace(name) != "" {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
