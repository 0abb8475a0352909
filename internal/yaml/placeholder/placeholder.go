// Package placeholder reads ${VAR} and ${VAR:default} within a value.
package placeholder

import (
	"errors"
	"slices"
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

// An escape is ${:c}, where c is one of the escapable characters, and stands
// for that character. A backslash cannot serve, because it is ordinary text.
const (
	escapeStart = "${:"
	escapeSize  = len("${:c}")
	escapable   = "$:}"
)

// These characters end a placeholder's name and its default.
const (
	nameEnds    = ":}"
	defaultEnds = "}"
)

var (
	errUnclosed = errors.New("a placeholder is not closed; want ${NAME} or ${NAME:default}")
	errUnnamed  = errors.New("a placeholder has no name; want ${NAME} or ${NAME:default}")
)

// Parse cuts a value into its parts, in time proportional to its length. A '$'
// without '{' is ordinary text.
func Parse(value string) (Template, error) {
	template, _, err := parseUntil(value, "")
	return template, err
}

// parseUntil reads parts up to the first of the stop characters that is
// outside any placeholder. The rest begins with that character.
func parseUntil(text, stops string) (template Template, rest string, err error) {
	for text != "" && strings.IndexByte(stops, text[0]) < 0 {
		var part Part
		switch {
		case startsWithEscape(text):
			part, text = Part{Text: text[len(escapeStart):][:1]}, text[escapeSize:]
		case strings.HasPrefix(text, "${"):
			if part, text, err = parsePlaceholder(text[len("${"):]); err != nil {
				return nil, "", err
			}
		default:
			end := 1
			for end < len(text) && strings.IndexByte(stops, text[end]) < 0 && !strings.HasPrefix(text[end:], "${") {
				end++
			}
			part, text = Part{Text: text[:end]}, text[end:]
		}
		template = append(template, part)
	}
	return template, text, nil
}

func startsWithEscape(text string) bool {
	return len(text) >= escapeSize && strings.HasPrefix(text, escapeStart) &&
		strings.IndexByte(escapable, text[len(escapeStart)]) >= 0 && text[escapeSize-1] == '}'
}

func parsePlaceholder(text string) (part Part, rest string, err error) {
	if part.Name, rest, err = parseUntil(text, nameEnds); err != nil {
		return Part{}, "", err
	}
	if rest, part.HasDefault = strings.CutPrefix(rest, ":"); part.HasDefault {
		if part.Default, rest, err = parseUntil(rest, defaultEnds); err != nil {
			return Part{}, "", err
		}
	}
	rest, closed := strings.CutPrefix(rest, "}")
	switch {
	case !closed:
		return Part{}, "", errUnclosed
	case !slices.ContainsFunc(part.Name, func(p Part) bool { return p.Name != nil || strings.TrimSpace(p.Text) != "" }):
		return Part{}, "", errUnnamed
	}
	return part, rest, nil
}

// Literal returns the template that stands for text, whatever the text holds.
func Literal(text string) Template {
	if text == "" {
		return nil
	}
	return Template{{Text: text}}
}

// Text returns the template's text, and true, if it holds no placeholder.
func (t Template) Text() (string, bool) {
	var text strings.Builder
	for _, part := range t {
		if part.Name != nil {
			return "", false
		}
		text.WriteString(part.Text)
	}
	return text.String(), true
}

// String writes the template so that [Parse] gives it the same meaning.
func (t Template) String() string {
	var text strings.Builder
	t.write(&text, "")
	return text.String()
}

func (t Template) write(text *strings.Builder, stops string) {
	for i, part := range t {
		if part.Name == nil {
			braceFollows := i+1 < len(t) && strings.HasPrefix(t[i+1].Text, "{")
			writeEscaped(text, part.Text, stops, braceFollows)
			continue
		}
		text.WriteString("${")
		part.Name.write(text, nameEnds)
		if part.HasDefault {
			text.WriteByte(':')
			part.Default.write(text, defaultEnds)
		}
		text.WriteByte('}')
	}
}

// writeEscaped escapes the characters that would open or end a placeholder.
func writeEscaped(text *strings.Builder, literal, stops string, braceFollows bool) {
	for i := range len(literal) {
		opens := strings.HasPrefix(literal[i:], "${") || literal[i:] == "$" && braceFollows
		if opens || strings.IndexByte(stops, literal[i]) >= 0 {
			text.WriteString(escapeStart + literal[i:i+1] + "}")
		} else {
			text.WriteByte(literal[i])
		}
	}
}
