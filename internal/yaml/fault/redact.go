package fault

import (
	"regexp"
	"strings"
)

// These match text, not a parsed URL, because a password with an unescaped /, #
// or & breaks a URL apart, and must be hidden all the same.
var (
	passwordAfterUser = regexp.MustCompile(`(?s)(://[^:/]*:).*@`)
	passwordParameter = regexp.MustCompile(`(?is)(\b(?:ssl)?password\s*=).*`)
)

// Redact replaces the password of any database URL in text with xxxxx. A
// password parameter takes the rest of the text with it.
func Redact(text string) string {
	if !strings.ContainsAny(text, "@=") {
		return text
	}
	afterUser, parameter := passwordAfterUser.FindStringSubmatchIndex(text), passwordParameter.FindStringIndex(text)
	if afterUser != nil && parameter != nil && parameter[0] < afterUser[1] {
		// The last @ may be part of either password, so nothing after the user is safe to show.
		text = text[:afterUser[3]] + "xxxxx"
	}
	text = passwordParameter.ReplaceAllString(text, "${1}xxxxx")
	return passwordAfterUser.ReplaceAllString(text, "${1}xxxxx@")
}
