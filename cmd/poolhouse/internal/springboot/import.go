// Package springboot converts Spring Boot's spring.task.execution settings to
// poolhouse's YAML.
package springboot

import (
	"regexp"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// Import converts the files, of which later ones override earlier ones. With
// no profiles it uses those that the files make active. The warnings say what
// could not be carried over as it was, and come with an error too.
func Import(paths, profiles []string) (yaml string, warnings []fault.Fault, err error) {
	im := &importer{}
	var documents []document
	for _, path := range paths {
		documents = append(documents, im.read(path)...)
	}
	if im.faults.Err() == nil {
		im.collect(im.activeDocuments(documents, profiles))
		yaml = im.write()
	}
	if len(im.blocks) == 0 && im.faults.Err() == nil {
		im.faults.Add(fault.Position{File: paths[0], Line: 1, Column: 1}, "", "found no spring.task.execution block to import")
	}
	im.warnings.Sort(paths)
	im.faults.Sort(paths)
	if err := im.faults.Err(); err != nil {
		return "", im.warnings.Faults, err
	}
	return yaml, im.warnings.Faults, nil
}

type importer struct {
	faults, warnings fault.List
	blocks           []*block
}

// property is a key of a Boot file that may matter to us.
type property struct {
	yamlfile.Entry[place]
	file *yamlfile.File
}

func (p property) at() fault.Position { return p.file.At(p.Value) }

type document []property

// mavenToken matches a value such as @project.version@. It is not YAML until
// Maven has replaced it, but the source files that people import hold it.
var mavenToken = regexp.MustCompile(`((?:^|[\r\n])[\x{feff} \t]*(?:-|[\w.-]+:)[ \t]+)(@[\w.-]+@(?:[ \t]*[^\s#'])*)`)

func (im *importer) read(path string) (documents []document) {
	if strings.HasSuffix(path, ".properties") {
		im.faults.Add(fault.Position{File: path}, "", `only YAML is read; copy the spring.task lines to a .yml file, with ": " for each "="`)
		return nil
	}
	data, err := yamlfile.Read(path)
	if err != nil {
		im.faults.AddCause(fault.Position{File: path}, err)
		return nil
	}
	file := yamlfile.Parse(path, mavenToken.ReplaceAll(data, []byte("$1'$2'")), &im.faults)
	for _, root := range file.Documents {
		var doc document
		for _, entry := range yamlfile.Walk(file, root, place{}) {
			if entry.Place.Path() != "" {
				doc = append(doc, property{entry, file})
			}
		}
		documents = append(documents, doc)
	}
	return documents
}

func (im *importer) warn(p property, message string) {
	im.warnings.Add(p.file.At(p.Key), p.Place.String(), message)
}

func (im *importer) fail(p property, err error) {
	im.faults.Add(p.at(), p.Place.String(), err.Error())
}
