package springboot

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// conversion turns one of Boot's values into ours.
type conversion struct {
	mapping
	pool *poolkey.Pool // receives the value that applies if no variable is set
	warn func(message string)
}

const needsUnit = "the variable must now hold a unit, as in 60s; a bare number, which Spring Boot reads as milliseconds, fails to load"

// convert rewrites a literal, or the default of a placeholder that is the whole value.
func (c conversion) convert(t placeholder.Template) (placeholder.Template, error) {
	if text, literal := t.Text(); literal {
		if strings.TrimSpace(text) == "" {
			text = c.bootDefault
		}
		text, err := c.literal(text)
		return placeholder.Literal(text), err
	}
	if len(t) > 1 {
		return c.convertPieces(t)
	}
	part := t[0]
	if c.isDuration() {
		c.warn(needsUnit)
	}
	var err error
	if part.HasDefault {
		part.Default, err = c.convert(part.Default)
	}
	return placeholder.Template{part}, err
}

// convertPieces handles a value such as ${N:30}s, whose pieces mean nothing by
// themselves. It is kept as it is, unless the whole needs rewriting.
func (c conversion) convertPieces(t placeholder.Template) (placeholder.Template, error) {
	if c.isDuration() && !strings.ContainsFunc(t[len(t)-1].Text, unicode.IsLetter) {
		c.warn(needsUnit)
	}
	text, complete := withoutVariables(t)
	if !complete {
		return t, nil
	}
	converted, err := c.literal(text)
	if err != nil || converted == text {
		return t, err
	}
	c.warn(fmt.Sprintf("%s is written as %s, so its variables are not read", fault.Quote(t.String()), fault.Quote(converted)))
	return placeholder.Literal(converted), nil
}

// withoutVariables returns the text that applies if no variable is set, and
// whether every placeholder has a default.
func withoutVariables(t placeholder.Template) (text string, complete bool) {
	text, err := t.Expand(noVariables)
	return text, err == nil
}

func (c conversion) literal(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if n, err := parseNumber(text); err == nil && c.reword != nil {
		var warning string
		if text, warning = c.reword(n); warning != "" {
			c.warn(warning)
		}
	}
	err := poolkey.Spelling{Key: c.key}.Set(c.pool, text)
	if keepAlive := c.pool.KeepAlive; err == nil && c.key == poolkey.KeepAlive && keepAlive%time.Second != 0 {
		c.warn(fmt.Sprintf("%v is kept, though Spring Boot cuts it to whole seconds, which gives %v", keepAlive, keepAlive.Truncate(time.Second)))
	}
	return text, err
}

var hexadecimal = regexp.MustCompile(`^(-?)(?:0[xX]|#)([0-9a-fA-F]+)$`)

// parseNumber reads text as Spring does: as decimal even after a 0, or as
// hexadecimal after 0x or #.
func parseNumber(text string) (int, error) {
	if hex := hexadecimal.FindStringSubmatch(strings.TrimSpace(text)); hex != nil {
		n, err := strconv.ParseInt(hex[1]+hex[2], 16, 0)
		return int(n), err
	}
	return poolkey.ParseWhole(text)
}
