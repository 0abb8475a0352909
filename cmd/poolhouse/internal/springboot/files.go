package springboot

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// application is the name of the files that Boot reads without being told to.
const application = "application"

// extensions are in Boot's order of precedence, lowest first.
var extensions = []string{".yaml", ".yml", ".properties"}

// source is a file to read.
type source struct {
	path    string
	profile string // the profile that the file belongs to, or ""
	root    string // the folder that stands for classpath: and file: in its imports
}

func (s source) extension() string { return strings.ToLower(filepath.Ext(s.path)) }

func (s source) stem() string { return strings.TrimSuffix(filepath.Base(s.path), filepath.Ext(s.path)) }

func (s source) isApplication() bool { return s.stem() == application || s.profile != "" }

func newSource(path string) source {
	s := source{path: path, root: filepath.Dir(path)}
	if profile, found := strings.CutPrefix(s.stem(), application+"-"); found {
		s.profile = profile
	}
	if filepath.Base(s.root) == "config" {
		s.root = filepath.Dir(s.root)
	}
	return s
}

// findSources turns the arguments into files. A folder stands for the
// application files in it and in its config folder.
func (im *importer) findSources(paths []string) (sources []source) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			sources = append(sources, newSource(path))
			im.named[absolute(path)] = true
			continue
		}
		found := slices.DeleteFunc(slices.Concat(im.filesIn(path), im.filesIn(filepath.Join(path, "config"))),
			func(s source) bool { return !s.isApplication() })
		if len(found) == 0 {
			im.faults.Add(fault.Position{File: path}, "",
				"the folder has no application.yml or application.properties; in a project, they are in src/main/resources")
		}
		sources = append(sources, found...)
	}
	return sources
}

// filesIn returns a folder's YAML and .properties files.
func (im *importer) filesIn(folder string) []source {
	files, seen := im.folders[folder]
	if !seen {
		entries, _ := os.ReadDir(folder) // a folder that is missing has no files
		for _, entry := range entries {
			if s := newSource(filepath.Join(folder, entry.Name())); !entry.IsDir() && slices.Contains(extensions, s.extension()) {
				files = append(files, s)
			}
		}
		im.folders[folder] = files
	}
	return files
}

// inOrder returns the sources that apply, lowest precedence first. Boot ranks
// the application files itself: by profile, then folder, then extension. They
// stand together where the first of them was named, and other files keep the
// order of the command line.
func inOrder(sources []source, active profileSet) []source {
	first := slices.IndexFunc(sources, source.isApplication)
	if first < 0 {
		return sources
	}
	var ranked, later []source
	folders := map[string]int{}
	for _, s := range sources[first:] {
		folders[s.root] = cmp.Or(folders[s.root], len(folders)+1)
		if !s.isApplication() {
			later = append(later, s)
		} else if s.profile == "" || active.has(s.profile) {
			ranked = append(ranked, s)
		}
	}
	slices.SortStableFunc(ranked, func(a, b source) int {
		return cmp.Or(
			cmp.Compare(active[a.profile], active[b.profile]),
			cmp.Compare(folders[a.root], folders[b.root]),
			cmp.Compare(len(filepath.Dir(a.path)), len(filepath.Dir(b.path))), // a config folder is above its parent
			cmp.Compare(slices.Index(extensions, a.extension()), slices.Index(extensions, b.extension())))
	})
	return slices.Concat(sources[:first], ranked, later)
}

// load returns a file's documents. As in Boot, a file is read only once, which
// also ends a cycle of imports.
func (im *importer) load(from source) []*document {
	if im.isLoaded(from) {
		return nil
	}
	im.loaded[absolute(from.path)] = true
	im.files = append(im.files, from.path)
	var text []byte
	data, err := yamlfile.Read(from.path)
	if err == nil {
		text, err = yamlfile.ToUTF8(data)
	}
	switch {
	case err != nil:
		im.faults.AddCause(fault.Position{File: from.path}, err)
		return nil
	case len(bytes.TrimSpace(text)) == 0: // many projects have an empty application.properties
		return nil
	case from.extension() == ".properties":
		if !bytes.Equal(data, text) {
			im.warnAt(fault.Position{File: from.path}, "",
				"the file was read in full, but it has a byte-order mark, and Spring Boot misses a key that follows one")
		}
		return im.readProperties(from, text)
	default:
		return im.readYAML(from, text)
	}
}

func (im *importer) isLoaded(s source) bool { return im.loaded[absolute(s.path)] }

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

// explainFiles warns where the files that were read may not be those that were meant.
func (im *importer) explainFiles(sources []source, active profileSet) {
	stems := map[string]bool{}
	for _, s := range sources {
		stems[s.stem()] = true
	}
	for _, s := range sources {
		at := fault.Position{File: s.path}
		base, _, dashed := strings.Cut(s.stem(), "-")
		switch _, err := os.Stat(s.path); {
		case err != nil:
			im.load(s) // this reports a missing file even if its profile is not active
		case s.profile != "" && len(im.chosen) == 0:
			im.warnAt(at, "", explainChoice("file", s.profile, im.isLoaded(s)))
		case s.profile == "" && dashed && stems[base]:
			im.warnAt(at, "", "this file was applied whatever the profiles; only a file named application-PROFILE belongs to a profile")
		}
		if !s.isApplication() {
			continue
		}
		for _, beside := range im.filesIn(filepath.Dir(s.path)) {
			if (beside.stem() == application || active.has(beside.profile)) && !im.isLoaded(beside) {
				im.warnAt(fault.Position{File: beside.path}, "", "Spring Boot would read this file too, but it was not named; name it, or the folder")
			}
		}
	}
}

func explainChoice(what, profiles string, applied bool) string {
	fate := "skipped"
	if applied {
		fate = "applied"
	}
	return fmt.Sprintf("this %s, for %s, was %s; choose profiles with --profile", what, fault.Quote(profiles), fate)
}
