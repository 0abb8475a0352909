package springboot

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

// gather returns the documents that apply, each followed by those that it
// imports. The profiles are nil while they are not yet known, and then only the
// documents that have no condition apply. known fills in placeholders.
func (im *importer) gather(documents []*document, known *settings, active profileSet) *settings {
	var gathered []*document
	// Like Boot, this starts from the highest document, so a file that is
	// imported twice takes the higher place.
	var visit func([]*document)
	visit = func(documents []*document) {
		for _, d := range slices.Backward(documents) {
			if im.applies(d, known, active) {
				im.followImports(d, known, active)
				visit(d.imported)
				gathered = append(gathered, d)
			}
		}
	}
	visit(documents)
	slices.Reverse(gathered)
	return &settings{documents: gathered}
}

// followImports reads the files that a document's spring.config.import names,
// and those files' own versions for the active profiles.
func (im *importer) followImports(d *document, known *settings, active profileSet) {
	if !d.followed {
		d.followed = true
		for _, p := range d.list(importPath) {
			for _, location := range im.items(known, p) {
				im.followImport(d, p, location)
				// A look at the disk costs about as much as reading this many bytes.
				if !im.spend(p, 100) {
					return
				}
			}
		}
	}
	for _, file := range d.wanted {
		for _, version := range im.profileVersions(file, active) {
			d.imported = append(d.imported, im.load(version)...)
		}
	}
}

func (im *importer) followImport(d *document, p *property, location string) {
	file, found := locate(d.from, location)
	if !found {
		im.warn(p, fmt.Sprintf("%s was not read, because it is not a YAML or .properties file beside this one; "+
			"if it holds task settings, save them in a file and name that too", fault.Quote(location)))
		return
	}
	if im.named[absolute(file.path)] && im.isLoaded(file) {
		im.warn(p, fmt.Sprintf("%s is also on the command line, which decides what it overrides; leave it out there to get Spring Boot's order", fault.Quote(location)))
	}
	d.wanted = append(d.wanted, file)
	d.imported = append(d.imported, im.load(file)...)
}

// locate finds the file that an import's location stands for. It never leaves
// the application's folder.
func locate(from source, location string) (file source, found bool) {
	name := strings.TrimPrefix(location, "optional:")
	folder := filepath.Dir(from.path)
	if rest, ok := strings.CutPrefix(name, "classpath:"); ok {
		name, folder = strings.TrimPrefix(rest, "/"), from.root
	} else if rest, ok := strings.CutPrefix(name, "file:"); ok {
		name, folder = rest, from.root
	}
	file = source{path: filepath.Join(folder, name), profile: from.profile, root: from.root}
	relative, err := filepath.Rel(from.root, file.path)
	if err != nil || !filepath.IsLocal(relative) || strings.HasPrefix(name, "/") || !slices.Contains(extensions, file.extension()) {
		return source{}, false
	}
	info, err := os.Stat(file.path)
	return file, err == nil && info.Mode().IsRegular()
}

// profileVersions returns the files such as pools-prod.yml that go with
// pools.yml, in the order of their profiles.
func (im *importer) profileVersions(file source, active profileSet) (versions []source) {
	prefix := file.stem() + "-"
	for _, beside := range im.filesIn(filepath.Dir(file.path)) {
		if profile, found := strings.CutPrefix(beside.stem(), prefix); found && active.has(profile) && beside.extension() == file.extension() {
			versions = append(versions, source{beside.path, profile, file.root})
			im.mentioned[profile] = true
		}
	}
	slices.SortFunc(versions, func(a, b source) int { return cmp.Compare(active[a.profile], active[b.profile]) })
	return versions
}
