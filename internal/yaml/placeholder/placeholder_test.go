package placeholder_test

import (
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
)

func lookup(name string) (string, bool) {
	value, set := map[string]string{"A": "1", "N": "A", "EMPTY": "", "MAIL_SIZE": "2", "RAW": "${A}"}[name]
	return value, set
}

func expand(value string) (string, error) {
	template, err := placeholder.Parse(value)
	if err != nil {
		return "", err
	}
	return template.Expand(lookup)
}

var meanings = map[string]string{
	"$A {b} $":       "$A {b} $",
	"${ A }s":        "1s",
	"${B:${C:3}}":    "3",
	"${EMPTY:3}":     "3",
	"${${N}}":        "1",
	"${mail.size}":   "2",
	"${RAW}":         "${A}",
	"${B:a:b}":       "a:b",
	"${:$}{A}":       "${A}",
	"${B:a{b${:}}c}": "a{b}c",
	// Spring reads these two otherwise, but existing files rely on them.
	`\${A}`:      `\1`,
	"${B:a{b}c}": "a{bc}",
}

var mistakes = map[string]string{"${A": "not closed", "${A:${B}": "not closed", "${ }": "no name", "${:4}": "no name", "${B}": `"B" is not set`}

func TestValuesExpand(t *testing.T) {
	for value, want := range meanings {
		if got, err := expand(value); got != want || err != nil {
			t.Errorf("%s gave %q and %v, want %q", value, got, err, want)
		}
	}
	for value, want := range mistakes {
		if _, err := expand(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", value, err, want)
		}
	}
}

func TestNestingCostsAFewAllocationsALevel(t *testing.T) {
	const depth = 1300
	for _, open := range []string{"${", "${B:"} {
		value := strings.Repeat(open, depth) + "A" + strings.Repeat("}", depth)
		if allocations := testing.AllocsPerRun(1, func() { _, _ = expand(value) }); allocations > 4*depth {
			t.Errorf("%d levels of %s took %v allocations", depth, open, allocations)
		}
	}
}

func FuzzPlaceholders(f *testing.F) {
	for _, seeds := range []map[string]string{meanings, mistakes} {
		for seed := range seeds {
			f.Add(seed)
		}
	}
	f.Fuzz(func(t *testing.T, value string) {
		literal := placeholder.Literal(value)
		asDefault := placeholder.Template{{Name: placeholder.Literal("B"), Default: literal, HasDefault: true}}
		for _, written := range []string{literal.String(), asDefault.String()} {
			if got, err := expand(written); got != value || err != nil {
				t.Errorf("the text %q, written as %q, gave %q and %v", value, written, got, err)
			}
		}
		template, err := placeholder.Parse(value)
		if err != nil {
			return
		}
		want, wantErr := template.Expand(lookup)
		if got, err := expand(template.String()); got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%q, written again as %q, gave %q and %v, want %q and %v", value, template, got, err, want, wantErr)
		}
	})
}
