package springboot

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// mavenLine matches a line whose value is like @project.version@. That is not
// YAML until Maven has replaced it, but the source files that people import hold it.
var mavenLine = regexp.MustCompile(`^([ \t]*(?:-|[\w.\[\]-]+:)[ \t]+)(@[\w.-]+@(?:[ \t]*[^\s#'])*)`)

// quoteMavenTokens puts the values that begin with Maven's tokens in quotes.
func quoteMavenTokens(text []byte) []byte {
	quoted := make([]byte, 0, len(text))
	for len(text) > 0 {
		end := bytes.IndexAny(text, "\r\n") + 1
		line := text[:cmp.Or(end, len(text))]
		text = text[len(line):]
		if bytes.Count(line, []byte("@")) >= 2 {
			line = mavenLine.ReplaceAll(line, []byte("$1'$2'"))
		}
		quoted = append(quoted, line...)
	}
	return quoted
}

func (im *importer) readYAML(from source, text []byte) (documents []*document) {
	file := yamlfile.Parse(from.path, quoteMavenTokens(text), &im.faults)
	for _, root := range file.Documents {
		d := &document{from: from}
		for _, entry := range yamlfile.Walk(file, root, place{}) {
			d.properties = append(d.properties, &property{entry.Place, from.path, entry.Key, entry.Value})
		}
		if len(d.properties) > 0 {
			documents = append(documents, d)
		}
	}
	return documents
}

// unaliased returns the node that an alias stands for, or else the node itself.
func unaliased(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

var (
	yamlInteger = regexp.MustCompile(`^[-+]?(0b[01_]+|0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F_]+)$`)
	yamlBase60  = regexp.MustCompile(`^[1-9]\d{0,5}(:[0-5]?\d){1,3}$`)
	yamlTrue    = []string{"yes", "Yes", "YES", "on", "On", "ON", "True", "TRUE"}
	yamlFalse   = []string{"no", "No", "NO", "off", "Off", "OFF", "False", "FALSE"}
)

// bootText returns a value's text as Boot sees it. Boot reads YAML 1.1, where a
// value without quotes may be a boolean or a number in another base: 010 is 8.
func bootText(node *yaml.Node, want string) (string, error) {
	text, err := yamlfile.Text(node, want)
	switch node = unaliased(node); {
	case err != nil || node.Style != 0 && node.Tag == "!!str":
	case slices.Contains(yamlTrue, text):
		text = "true"
	case slices.Contains(yamlFalse, text):
		text = "false"
	case strings.IndexAny(text, "+-0123456789") != 0:
	case yamlInteger.MatchString(text):
		if n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 0, 64); err == nil {
			text = strconv.FormatInt(n, 10)
		}
	case yamlBase60.MatchString(text):
		var n int64
		for digits := range strings.SplitSeq(text, ":") {
			digit, _ := strconv.ParseInt(digits, 10, 64) // the pattern admits only short numbers
			n = 60*n + digit
		}
		text = strconv.FormatInt(n, 10)
	}
	return text, err
}
