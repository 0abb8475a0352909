package springboot

import (
	"fmt"
	"iter"
	"strings"
	"unicode"

	"github.com/magiconair/properties"
	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

const (
	// maxProperties bounds the keys of a .properties file.
	maxProperties = 100_000
	// spaces is what the format takes for white space.
	spaces = " \t\f"
)

// Boot reads these files as ISO-8859-1. Placeholders are filled in later, from all files.
var loader = properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true}

// propertiesReader cuts a .properties file into documents. The library knows
// neither documents nor positions, so it is given one line at a time.
type propertiesReader struct {
	*importer
	from      source
	documents []*document
	count     int                  // against maxProperties
	spellings map[string]*property // the followed keys of the last document, by path

	comment   byte // the sign that began the line before, if that was a comment
	separator int  // the line of a #--- that no key has followed yet, or 0
}

func (im *importer) readProperties(from source, text []byte) []*document {
	r := propertiesReader{importer: im, from: from}
	for number, line := range logicalLines(string(text)) {
		switch content := strings.TrimLeft(line, spaces); {
		case content == "" || content[0] == '=' || content[0] == ':': // Boot ignores a line with no key
			r.comment = 0
		case isComment(content):
			r.readComment(number, line)
		case r.count == maxProperties:
			im.faults.Add(r.at(number), "", fmt.Sprintf("the file has more than %d keys, which is the limit", maxProperties))
			return nil
		default:
			r.readProperty(number, line)
		}
	}
	return r.documents
}

func isComment(content string) bool {
	return strings.HasPrefix(content, "#") || strings.HasPrefix(content, "!")
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// logicalLines joins each line that ends in a backslash to the next, and yields
// the results with the numbers of their first lines.
func logicalLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined []byte
		first, number := 1, 0
		for line := range strings.SplitSeq(lineBreaks.Replace(text)+"\n", "\n") {
			content := strings.TrimLeft(line, spaces)
			if number++; number > first {
				line = content
			}
			joined = append(joined, line...)
			if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 && (number > first || !isComment(content)) {
				joined = joined[:len(joined)-1]
				continue
			}
			if !yield(first, string(joined)) {
				return
			}
			joined, first = joined[:0], number+1
		}
	}
}

func (r *propertiesReader) at(line int) fault.Position {
	return fault.Position{File: r.from.path, Line: line, Column: 1}
}

// readComment notes a separator. Boot takes a #--- that is part of a longer
// comment for decoration.
func (r *propertiesReader) readComment(number int, line string) {
	sign := strings.TrimLeft(line, spaces)[0]
	isSeparator := strings.TrimRight(line, spaces) == string(sign)+"---"
	if isSeparator && r.comment != sign {
		r.separator = number
		return
	}
	if isSeparator {
		r.separator = number
	}
	if r.separator > 0 && len(r.documents) > 0 {
		r.warnAt(r.at(r.separator), "", "this line starts no new document, in Spring Boot either, because a comment is next to it")
	}
	r.comment, r.separator = sign, 0
}

func (r *propertiesReader) readProperty(number int, line string) {
	if r.separator > 0 || len(r.documents) == 0 {
		r.documents, r.spellings = append(r.documents, &document{from: r.from}), map[string]*property{}
	}
	r.comment, r.separator = 0, 0
	r.count++
	parsed, err := loader.LoadBytes([]byte(line))
	if err != nil {
		r.faults.Add(r.at(number), "", `invalid escape: \u needs four hexadecimal digits; write \\ for a backslash`)
		return
	}
	for name, value := range parsed.Map() {
		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value, Line: number, Column: 1}
		p := &property{place{}.Descend(strings.TrimSpace(name), nil), r.from.path, node, node}
		if p.Path() != "" && strings.ContainsFunc(line, func(c rune) bool { return c > unicode.MaxASCII }) {
			r.warn(p, `the file is read as ISO-8859-1, as Spring Boot does; write other characters as \uXXXX`)
		}
		r.add(p)
	}
}

func (r *propertiesReader) add(p *property) {
	d := r.documents[len(r.documents)-1]
	switch first := r.spellings[p.Path()]; {
	case first == nil || p.Path() == "":
		r.spellings[p.Path()], d.properties = p, append(d.properties, p)
	case first.name == p.name:
		*first = *p // the later line wins
	default:
		r.fail(p, fmt.Errorf("set twice, as %s on line %d and as %s on line %d; keep one",
			fault.Quote(first.name), first.key.Line, fault.Quote(p.name), p.key.Line))
	}
}
