package config

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// profileMarks are the keys, folded, with which Spring Boot limits a document to
// some profiles. The second is the form of Boot before 2.4.
var profileMarks = []string{"spring.config.activate.onprofile", "spring.profiles"}

// warnOfProfiles warns, once for a file, if a document with our keys is marked
// for a profile. Its author expects it to be left out otherwise, and it never is.
func (r *reader) warnOfProfiles(file *yamlfile.File, documents []*yaml.Node) {
	for _, document := range documents {
		if mark := findProfileMark(document, ""); mark != nil {
			r.warnings = append(r.warnings, fault.Warning{Message: fmt.Sprintf(
				"%v: on-profile has no effect on executors: every document applies, and later ones override earlier ones; "+
					"move each profile's executors to a file of its own, and pass config.Load only the active profile's, after the base file",
				file.At(mark))})
			return
		}
	}
}

// findProfileMark returns the key that marks a document, or nil. It follows no
// aliases: the keys are the application's, and must not be able to fail the file.
func findProfileMark(mapping *yaml.Node, prefix string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		name, _, _ := strings.Cut(strings.TrimPrefix(key.Value, "\uFEFF"), "[") // on-profile[0] is an item of a list
		path := prefix + spelling.Fold(name)
		if slices.Contains(profileMarks, path) && !yamlfile.IsMapping(value) && !yamlfile.IsEmpty(value) {
			return key
		}
		if strings.HasPrefix(profileMarks[0], path+".") {
			if mark := findProfileMark(value, path+"."); mark != nil {
				return mark
			}
		}
	}
	return nil
}
