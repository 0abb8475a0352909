// Package placeholder reads ${VAR} and ${VAR:default} within a value.
package placeholder

import (
	"errors"
	"strings"
)

// Template is a value cut into literal text and placeholders.
type Template []Part

// Part is literal Text, or a placeholder if it has a Name.
type Part struct {
	Text          string
	Name, Default Template
	HasDefault    bool
}

var (
	errUnclosed = errors.New("a placeholder is not closed; want ${NAME} or ${NAME:default}")
	errUnnamed  = errors.New("a placeholder has no name; want ${NAME} or ${NAME:default}")
)

// Parse cuts a value into its parts. A '$' without '{' is ordinary text.
func Parse(value string) (Template, error) {
	template, _, err := parseUntil(value, "")
	return template, err
}

// parseUntil reads parts up to the first of the stop characters that is
// outside any placeholder. The rest begins with that character.
func parseUntil(text, stops string) (template Template, rest string, err error) {
	for text != "" && strings.IndexByte(stops, text[0]) < 0 {
		var part Part
		if inside, opened := strings.CutPrefix(text, "${"); opened {
			if part, text, err = parsePlaceholder(inside); err != nil {
				return nil, "", err
			}
		} else {
			literal, _, _ := strings.Cut(text, "${")
			if i := strings.IndexAny(literal, stops); i >= 0 {
				literal = literal[:i]
			}
			part, text = Part{Text: literal}, text[len(literal):]
		}
		template = append(template, part)
	}
	return template, text, nil
}

func parsePlaceholder(text string) (part Part, rest string, err error) {
	if part.Name, rest, err = parseUntil(text, ":}"); err != nil {
		return Part{}, "", err
	}
	if rest, part.HasDefault = strings.CutPrefix(rest, ":"); part.HasDefault {
		if part.Default, rest, err = parseUntil(rest, "}"); err != nil {
			return Part{}, "", err
		}
	}
	rest, closed := strings.CutPrefix(rest, "}")
	switch {
	case !closed:
		return Part{}, "", errUnclosed
	case strings.TrimSpace(part.Name.String()) == "":
		return Part{}, "", errUnnamed
	}
	return part, rest, nil
}

// String returns the template as it is written.
func (t Template) String() string {
	var text strings.Builder
	for _, part := range t {
		switch {
		case part.Name == nil:
			text.WriteString(part.Text)
		case part.HasDefault:
			text.WriteString("${" + part.Name.String() + ":" + part.Default.String() + "}")
		default:
			text.WriteString("${" + part.Name.String() + "}")
		}
	}
	return text.String()
}
