package springboot

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// profileSet gives each active profile its rank, from 1. A later profile's file
// overrides an earlier one's.
type profileSet map[string]int

func (s profileSet) has(name string) bool { return s[name] > 0 }

// activeSettings reads the documents that Boot would apply. Like Boot, it first
// reads those that hold under every profile, since they may choose the profiles.
func (im *importer) activeSettings(sources []source) *settings {
	// Someone who names nothing but one profile's file wants that profile.
	if len(im.chosen) == 0 && len(sources) == 1 && sources[0].profile != "" {
		im.chosen = []string{sources[0].profile}
	}
	read := map[source][]*document{}
	documents := func(active profileSet) (all []*document) {
		for _, s := range inOrder(sources, active) {
			read[s] = append(read[s], im.load(s)...)
			all = append(all, read[s]...)
		}
		return all
	}
	named := documents(nil)
	shared := im.gather(named, unconditional(named), nil)
	active := im.activeProfiles(shared)
	applied := im.gather(documents(active), shared, active)

	im.explainFiles(sources, active)
	im.warnOfLateProfiles(shared, applied)
	for _, s := range sources {
		im.mentioned[s.profile] = true
	}
	for _, name := range im.chosen {
		if !im.mentioned[name] {
			im.warnAt(fault.Position{}, "", fmt.Sprintf("no file or document is for the profile %s", fault.Quote(name)))
		}
	}
	return applied
}

func unconditional(documents []*document) *settings {
	return &settings{documents: slices.DeleteFunc(slices.Clone(documents), (*document).isConditional)}
}

// activeProfiles returns the included profiles, then the chosen ones or else
// the files' own choice. Each is followed by the members of its group.
func (im *importer) activeProfiles(shared *settings) profileSet {
	var names []string
	for _, d := range slices.Backward(shared.documents) {
		names = append(names, im.items(shared, d.list(includePath)...)...)
	}
	if names = append(names, im.chosen...); len(im.chosen) == 0 {
		names = append(names, im.items(shared, shared.list(activePath)...)...)
	}
	if defaults := shared.list(defaultPath); len(names) == 0 && len(defaults) > 0 {
		names = im.items(shared, defaults...)
	} else if len(names) == 0 {
		names = []string{"default"}
	}
	groups, active := groupsOf(shared), profileSet{}
	var activate func([]string)
	activate = func(names []string) {
		for _, name := range names {
			if !active.has(name) {
				active[name] = len(active) + 1
				im.mentioned[name] = im.mentioned[name] || groups[name] != nil
				activate(im.items(shared, asList(groups[name])...))
			}
		}
	}
	activate(names)
	return active
}

// groupsOf returns the properties that list each group's members. A group's
// name is matched exactly, and a higher document replaces the whole list.
func groupsOf(shared *settings) map[string][]*property {
	groups := map[string][]*property{}
	for _, d := range shared.documents {
		own := map[string][]*property{}
		for _, p := range d.properties {
			if strings.HasPrefix(p.path, groupPath+".") {
				name := cutIndex(p.below(groupPath))
				own[name] = append(own[name], p)
			}
		}
		maps.Copy(groups, own)
	}
	return groups
}

// warnOfLateProfiles points out profiles that are chosen by a document which
// itself depends on the profiles.
func (im *importer) warnOfLateProfiles(shared, applied *settings) {
	early := map[*document]bool{}
	for _, d := range shared.documents {
		early[d] = true
	}
	for _, d := range applied.documents {
		if early[d] {
			continue
		}
		for _, p := range d.properties {
			if strings.HasPrefix(p.path, profilesPath+".") && cutIndex(p.path) != profilesPath && !yamlfile.IsMapping(p.value) {
				im.warn(p, "not followed: since 2.4, Spring Boot does not let a profile's file or document choose profiles; name them with --profile")
			}
		}
	}
}
