package springboot

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// activeDocuments returns the documents that Boot would apply.
func (im *importer) activeDocuments(documents []document, chosen []string) (active []document) {
	profiles := activeProfiles(documents, chosen)
	mentioned := map[string]bool{}
	isActive := func(name string) bool {
		mentioned[name] = true
		return slices.Contains(profiles, name)
	}
	for _, doc := range documents {
		if im.applies(doc, isActive, len(chosen) == 0) {
			active = append(active, doc)
		}
	}
	for _, name := range chosen {
		if !mentioned[name] && len(shared(documents).list(profilesPath+".group."+spelling.Fold(name))) == 0 {
			im.warnings.Add(fault.Position{}, "", fmt.Sprintf(
				"no document is for the profile %s; if it has a file of its own, name that file too", fault.Quote(name)))
		}
	}
	return active
}

// applies decides on one document. If the user chose no profile, it explains
// the fate of each that holds task settings.
func (im *importer) applies(doc document, isActive func(string) bool, explain bool) bool {
	if platform, found := doc.find(activatePath + ".oncloudplatform"); found {
		if doc.hasBlock() {
			im.warn(platform, "this document is for a cloud platform, and was skipped")
		}
		return false
	}
	condition, conditional := doc.condition()
	if !conditional {
		return true
	}
	expressions := condition.items()
	applies := false
	for _, expression := range expressions {
		matched, err := matches(expression, isActive)
		if err != nil && doc.hasBlock() {
			im.fail(condition, err)
		}
		applies = applies || matched
	}
	if explain && doc.hasBlock() {
		fate := "skipped"
		if applies {
			fate = "applied"
		}
		im.warn(condition, fmt.Sprintf("this document, for %s, was %s; choose profiles with --profile", fault.Quote(strings.Join(expressions, ", ")), fate))
	}
	return applies
}

// activeProfiles adds to the chosen profiles, or else to the files' own choice,
// those that are included and the members of groups.
func activeProfiles(documents []document, chosen []string) []string {
	settings := shared(documents)
	profiles := chosen
	if len(profiles) == 0 {
		profiles = settings.list(profilesPath + ".active")
	}
	profiles = slices.Concat(settings.list(profilesPath+".include"), profiles)
	if len(profiles) == 0 {
		profiles = settings.list(profilesPath + ".default")
	}
	if len(profiles) == 0 {
		profiles = []string{"default"}
	}
	for i := 0; i < len(profiles); i++ {
		for _, member := range settings.list(profilesPath + ".group." + spelling.Fold(profiles[i])) {
			if !slices.Contains(profiles, member) {
				profiles = append(profiles, member)
			}
		}
	}
	return profiles
}

// shared joins the documents that apply under every profile.
func shared(documents []document) (joined document) {
	for _, doc := range documents {
		if _, conditional := doc.condition(); !conditional {
			joined = append(joined, doc...)
		}
	}
	return joined
}

// condition returns the property that ties a document to profiles. Before
// Boot 2.4 it was spring.profiles itself.
func (d document) condition() (property, bool) {
	if p, found := d.find(activatePath + ".onprofile"); found {
		return p, true
	}
	return d.find(profilesPath)
}

func (d document) hasBlock() bool {
	return slices.ContainsFunc(d, func(p property) bool {
		name, _, found := p.Place.inBlock()
		return found && !isScheduler(name)
	})
}

// find returns the last property at a folded path that has a value.
func (d document) find(path string) (property, bool) {
	for _, p := range slices.Backward(d) {
		if p.Place.Path() == path && !yamlfile.IsMapping(p.Value) && !yamlfile.IsEmpty(p.Value) {
			return p, true
		}
	}
	return property{}, false
}

func (d document) list(path string) []string {
	if p, found := d.find(path); found {
		return p.items()
	}
	return nil
}

// items returns a list, written in YAML or with commas. A placeholder stands
// for its default, so that the output does not depend on who runs the import.
func (p property) items() (items []string) {
	for _, node := range yamlfile.Items(p.Value) {
		// What cannot be read names no profile.
		text, _ := yamlfile.Text(node, "")
		template, _ := placeholder.Parse(text)
		text, _ = template.Expand(noVariables)
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}

func noVariables(string) (string, bool) { return "", false }
