package springboot

import (
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
)

// parseSpring cuts a value into parts by Spring's rules, which differ from
// those of our own files. Braces within a placeholder come in pairs, \${ is
// text, and so is a ${ that is never closed.
func parseSpring(value string) placeholder.Template {
	p := springParser{value: value, closing: make([]int, len(value))}
	var open []int
	for i := range len(value) {
		if value[i] == '{' {
			open = append(open, i)
		} else if last := len(open) - 1; value[i] == '}' && last >= 0 {
			p.closing[open[last]], open = i, open[:last]
		}
	}
	template, _ := p.parse(0, len(value), false)
	return template
}

type springParser struct {
	value   string
	closing []int // for each '{', the index of its '}', or 0
}

func (p springParser) opensAt(i int) bool {
	return strings.HasPrefix(p.value[i:], "${") && p.closing[i+1] > 0
}

// parse reads value[start:end], and returns where it stopped. A name stops at
// its first ':'.
func (p springParser) parse(start, end int, isName bool) (template placeholder.Template, stop int) {
	var text []byte
	i := start
	for ; i < end && (!isName || p.value[i] != ':'); i++ {
		switch {
		case p.value[i] == '\\' && (p.opensAt(i+1) || isName && p.value[i+1] == ':'):
			i++
			text = append(text, p.value[i])
		case p.opensAt(i):
			template = append(append(template, placeholder.Literal(string(text))...), p.parsePlaceholder(i)...)
			text, i = text[:0], p.closing[i+1]
		default:
			text = append(text, p.value[i])
		}
	}
	return append(template, placeholder.Literal(string(text))...), i
}

func (p springParser) parsePlaceholder(start int) placeholder.Template {
	end := p.closing[start+1]
	name, stop := p.parse(start+len("${"), end, true)
	part := placeholder.Part{Name: name, HasDefault: stop < end}
	if part.HasDefault {
		part.Default, _ = p.parse(stop+1, end, false)
	}
	// No property or variable has a blank name.
	switch text, literal := name.Text(); {
	case !literal || strings.TrimSpace(text) != "":
		return placeholder.Template{part}
	case part.HasDefault:
		return part.Default
	default:
		return placeholder.Literal(p.value[start : end+1])
	}
}

// withVariables nests each placeholder in those for the other environment
// variables that Boot reads for its name: ${app.core-size} is also APP_CORESIZE.
func withVariables(template placeholder.Template) (nested placeholder.Template) {
	for _, part := range template {
		part.Name, part.Default = withVariables(part.Name), withVariables(part.Default)
		if name, literal := part.Name.Text(); literal && name != "" {
			if names := variables(name); len(names) > 1 {
				part.Name = placeholder.Literal(names[1])
				part = placeholder.Part{Name: placeholder.Literal(names[0]), Default: placeholder.Template{part}, HasDefault: true}
			}
		}
		nested = append(nested, part)
	}
	return nested
}

// variables returns the one or two names that make our reader look where Boot
// does, in Boot's order. By itself it tries a name as written, and then what
// [placeholder.Variable] makes of it.
func variables(name string) []string {
	ours := placeholder.Variable(name)
	if isCanonical(name) {
		if boots := strings.ToUpper(strings.ReplaceAll(pathOf(name), ".", "_")); boots != ours {
			return []string{boots, name}
		}
	} else if upper := strings.ToUpper(name); ours == name && upper != name {
		return []string{name, upper}
	}
	return []string{name}
}
