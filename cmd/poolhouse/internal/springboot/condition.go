package springboot

import (
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// decision is whether a document with a condition was applied. It is explained
// at the end, when it is known whether the document could have mattered.
type decision struct {
	document  *document
	condition *property
	message   string // "" if the user's own choice needs no explanation
	malformed error  // why the condition could not be evaluated
}

// onProfile returns the list that ties a document to profiles. Before Boot 2.4
// it was spring.profiles itself.
func (d *document) onProfile() []*property {
	if members := d.condition(onProfilePath); len(members) > 0 {
		return members
	}
	return d.condition(profilesPath)
}

func (d *document) condition(path string) []*property {
	return slices.DeleteFunc(d.list(path), func(p *property) bool {
		return yamlfile.IsEmpty(p.value) || len(yamlfile.Items(p.value)) == 0
	})
}

func (d *document) isConditional() bool {
	return len(d.onProfile()) > 0 || len(d.condition(onPlatformPath)) > 0
}

// applies decides on one document. The profiles are nil while they are not yet known.
func (im *importer) applies(d *document, known *settings, active profileSet) bool {
	if conditional := d.isConditional(); !conditional || active == nil {
		return !conditional
	}
	if platform := d.condition(onPlatformPath); len(platform) > 0 {
		im.decisions = append(im.decisions, decision{d, platform[0], "this document is for a cloud platform, and was skipped", nil})
		return false
	}
	condition := d.onProfile()
	expressions := im.items(known, condition...)
	decided := decision{document: d, condition: condition[0]}
	applies := false
	for _, expression := range expressions {
		matched, err := matches(expression, func(name string) bool {
			im.mentioned[name] = true
			return active.has(name)
		})
		if applies = applies || matched; err != nil {
			decided.malformed = err
		}
	}
	if len(im.chosen) == 0 {
		decided.message = explainChoice("document", strings.Join(expressions, ", "), applies)
	}
	im.decisions = append(im.decisions, decided)
	return applies
}

// explainDocuments reports the decisions on the documents that could change the pools.
func (im *importer) explainDocuments() {
	matters := func(p *property) bool {
		return im.consulted[p.path] || slices.ContainsFunc([]string{taskPath, virtualPath, phaseTimeoutPath, importPath},
			func(path string) bool { return within(p.path, path) })
	}
	for _, decided := range im.decisions {
		switch {
		case !slices.ContainsFunc(decided.document.properties, matters):
		case decided.malformed != nil:
			im.fail(decided.condition, decided.malformed)
		case decided.message != "":
			im.warn(decided.condition, decided.message)
		}
	}
}
