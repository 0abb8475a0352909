package fault

import "regexp"

// These match text, not a parsed URL, because a password with an unescaped / or
// # makes a URL invalid, and must be hidden all the same.
var (
	passwordParameter = regexp.MustCompile(`(?i)([?&\s](?:ssl)?password\s*=)[^&]*`)
	passwordAfterUser = regexp.MustCompile(`(?s)(://[^:/]*:).*@`)
)

// Redact replaces the password of any database URL in text with xxxxx.
func Redact(text string) string {
	text = passwordParameter.ReplaceAllString(text, "${1}xxxxx")
	return passwordAfterUser.ReplaceAllString(text, "${1}xxxxx@")
}
