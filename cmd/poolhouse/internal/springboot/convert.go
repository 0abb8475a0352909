package springboot

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// conversion turns one of Boot's values into ours.
type conversion struct {
	*mapping
	pool *poolkey.Pool // receives the value, or its placeholder's default
	warn func(message string)
}

// scalar returns the property's value as YAML, and whether it is a literal.
func (c conversion) scalar(p property) (yaml string, literal bool, err error) {
	text, err := yamlfile.Text(p.Value, c.key.Want)
	if err != nil {
		return "", false, err
	}
	template, err := placeholder.Parse(text)
	if err != nil {
		return "", false, fmt.Errorf("found %s: %w", fault.Quote(text), err)
	}
	if text, err = c.convert(template); err != nil {
		return "", false, err
	}
	if isLiteral(template) {
		return c.key.Format(c.pool), true, nil
	}
	c.warnOfProperties(template)
	return yamlfile.Quote(text), false, nil
}

func isLiteral(t placeholder.Template) bool { return len(t) == 0 || len(t) == 1 && t[0].Name == nil }

// convert rewrites a literal, or the default of a placeholder that is the whole
// value. A piece of a longer value, such as ${N}s, has no meaning by itself.
func (c conversion) convert(t placeholder.Template) (string, error) {
	switch {
	case isLiteral(t):
		return c.literal(cmp.Or(t.String(), c.bootDefault))
	case len(t) > 1:
		return t.String(), nil
	case !t[0].HasDefault:
		if c.key == poolkey.KeepAlive || c.key == poolkey.AwaitTermination {
			c.warn("the variable must now hold a unit, as in 60s; a bare number is no longer read as milliseconds")
		}
		return t.String(), nil
	}
	fallback, err := c.convert(t[0].Default)
	return "${" + t[0].Name.String() + ":" + fallback + "}", err
}

func (c conversion) literal(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if n, err := poolkey.ParseWhole(text); err == nil && c.reword != nil {
		var warning string
		if text, warning = c.reword(n); warning != "" {
			c.warn(warning)
		}
	}
	return text, poolkey.Spelling{Key: c.key}.Set(c.pool, text)
}

// warnOfProperties points out placeholders that Boot may have filled from
// another of its properties. We look only in the environment.
func (c conversion) warnOfProperties(t placeholder.Template) {
	for _, part := range t {
		name := strings.TrimSpace(part.Name.String())
		if variable := placeholder.Variable(name); variable != name {
			c.warn(fmt.Sprintf("%s is now read from the environment variable %s, not from other properties", fault.Quote(name), fault.Quote(variable)))
		}
		c.warnOfProperties(part.Default)
	}
}
