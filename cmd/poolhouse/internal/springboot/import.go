// Package springboot converts Spring Boot's spring.task settings to poolhouse's
// YAML. The output is what Boot would run with, or else a warning names what
// could not be followed.
//
// An import has three steps. It chooses and orders the documents as Boot does
// (files.go, profiles.go and imports.go), fills in placeholders from their
// properties (resolve.go), and writes a pool for each block (write.go).
package springboot

import (
	"fmt"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

const (
	// maxWork bounds the text that an import interprets, in bytes. Aliases and
	// placeholders can repeat a small file's values any number of times.
	maxWork = 2 << 20
	// maxMessages bounds the warnings, and the faults, that an import keeps.
	maxMessages = 1000
)

// Import converts the given files, and the application files of the given
// folders. With no profiles it uses those that the files make active. Warnings
// are returned even if there is an error.
func Import(paths, profiles []string) (yaml string, warnings []fault.Fault, err error) {
	im := &importer{
		chosen: profiles, named: map[string]bool{}, loaded: map[string]bool{}, folders: map[string][]source{},
		mentioned: map[string]bool{}, consulted: map[string]bool{},
	}
	active := im.activeSettings(im.findSources(paths))
	if im.faults.Err() == nil {
		blocks := im.collect(active)
		if yaml = im.write(blocks, active); len(blocks) == 0 && im.faults.Err() == nil {
			im.faults.Add(fault.Position{File: paths[0]}, "", "found no spring.task.execution block to import")
		}
		im.explainDocuments()
	}
	im.warnings.Sort(im.files)
	im.faults.Sort(im.files)
	if im.omitted > 0 {
		im.warnings.Add(fault.Position{}, "", fmt.Sprintf("... and %d more", im.omitted))
	}
	if err := im.faults.Err(); err != nil {
		return "", im.warnings.Faults, err
	}
	return yaml, im.warnings.Faults, nil
}

type importer struct {
	chosen []string // the profiles from the command line

	files   []string            // the paths that were read, in order
	named   map[string]bool     // the absolute paths of the files on the command line
	loaded  map[string]bool     // the absolute paths of the files that were read
	folders map[string][]source // the configuration files in each folder seen

	decisions []decision
	mentioned map[string]bool // the profiles that a file, a document or a group is for
	consulted map[string]bool // the paths of the properties that placeholders named

	faults, warnings fault.List
	omitted          int // warnings beyond maxMessages
	work             int // bytes, against maxWork
}

func (im *importer) warn(p *property, message string) {
	im.warnAt(p.at(p.key), p.String(), message)
}

func (im *importer) warnAt(at fault.Position, path, message string) {
	if len(im.warnings.Faults) >= maxMessages {
		im.omitted++
		return
	}
	im.warnings.Add(at, path, message)
}

func (im *importer) fail(p *property, err error) {
	if len(im.faults.Faults) < maxMessages && !im.exhausted() {
		im.faults.Add(p.at(p.value), p.String(), err.Error())
	}
}

// spend counts the reading of a value against maxWork, and reports whether the
// import may go on.
func (im *importer) spend(p *property, size int) bool {
	const perValue = 16
	if im.work+size+perValue > maxWork {
		im.fail(p, fmt.Errorf("the values to follow come to more than %d MiB, with aliases and placeholders expanded, which is the limit", maxWork>>20))
	}
	im.work += size + perValue
	return !im.exhausted()
}

func (im *importer) exhausted() bool { return im.work > maxWork }
