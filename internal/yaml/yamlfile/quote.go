package yamlfile

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	plainWord    = regexp.MustCompile(`^\pL[\pL\d_.-]*$`)
	reservedWord = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n)$`)
)

// Quote returns text as a one-line YAML scalar that any reader takes for a
// string. A simple word stays bare.
func Quote(text string) string {
	if plainWord.MatchString(text) && !reservedWord.MatchString(text) {
		return text
	}
	// For valid UTF-8, each of Go's escapes means the same in YAML.
	return strconv.Quote(strings.ToValidUTF8(text, "\uFFFD"))
}
