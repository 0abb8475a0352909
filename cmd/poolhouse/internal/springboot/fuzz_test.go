package springboot

import (
	"hash/crc32"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
)

func FuzzProfileExpression(f *testing.F) {
	for _, seed := range []string{"prod", "!a", "a & b & !c", "a | (b & c)", "prod & !(eu | uk)", "a & b | c", "((a)", "a)", "", "!", "a b", "&"} {
		f.Add(seed, uint32(5))
	}
	f.Fuzz(func(t *testing.T, expression string, salt uint32) {
		isActive := func(name string) bool { return (crc32.ChecksumIEEE([]byte(name))^salt)%3 == 0 }
		result, err := matches(expression, isActive)
		if err != nil {
			if result {
				t.Errorf("%q is malformed, yet it matches", expression)
			}
			return
		}
		if negated, err := matches("!("+expression+")", isActive); err != nil || negated == result {
			t.Errorf("%q is %v, and its negation is %v, %v", expression, result, negated, err)
		}
		// By De Morgan's law, swapping the operators and negating every name negates the whole.
		swapped := strings.NewReplacer("&", "|", "|", "&").Replace(expression)
		if dual, err := matches(swapped, func(name string) bool { return !isActive(name) }); err != nil || dual == result {
			t.Errorf("%q is %v, and its dual is %v, %v", expression, result, dual, err)
		}
	})
}

// Whatever Spring reads, our own reader must read back with the same meaning.
func FuzzSpringPlaceholders(f *testing.F) {
	for _, seed := range []string{
		"text", "${A}", "${a.b-c:${B:4}}s", `\${x}`, "${P:a{b}c}", "${a{b}:c}", `${a\:b:c}`, "${open", "${}", "${ :$}{x}", "${${A:b}:}}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if len(value) > 4096 {
			t.Skip("the reader refuses a longer value")
		}
		template := parseSpring(value)
		if text, _ := template.Text(); !strings.Contains(value, "${") && text != value {
			t.Fatalf("the text %q became %q", value, text)
		}
		written := withVariables(template).String()
		again, err := placeholder.Parse(written)
		if err != nil {
			t.Fatalf("%q was written as %q: %v", value, written, err)
		}
		want, wantComplete := withoutVariables(template)
		if got, complete := withoutVariables(again); got != want || complete != wantComplete {
			t.Errorf("%q was written as %q, which gives %q, want %q", value, written, got, want)
		}
	})
}
