// Package spelling compares words as people type them.
package spelling

import (
	"fmt"
	"strings"
	"unicode"
)

// Fold returns the form that all spellings of a word share: lower case,
// without '-' or '_'.
func Fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' {
			return -1
		}
		return unicode.ToLower(r)
	}, word)
}

// Closest returns the candidate that word is most likely a typo of: the one that
// takes the fewest edits, and the first among equals. It allows at most three edits.
func Closest(word string, candidates []string) (closest string, found bool) {
	const longest = 100 // comparing takes time in the square of the length
	if len(word) > longest {
		return "", false
	}
	word = Fold(strings.Map(narrow, word))
	allowed := min(1+len(word)/5, 3)
	for _, candidate := range candidates {
		folded := Fold(candidate)
		if len(word) > len(folded)+allowed || len(folded) > len(word)+allowed {
			continue
		}
		if edits := distance(word, folded); edits <= allowed {
			closest, found, allowed = candidate, true, edits-1
		}
	}
	return closest, found
}

// narrow turns the full-width letters of East Asian keyboards into ASCII.
func narrow(r rune) rune {
	if '！' <= r && r <= '～' {
		return r - '！' + '!'
	}
	return r
}

// Suggest returns `did you mean "x"?` for the candidate that word is a typo
// of, or else for the only one that it is a part of. It may return "".
func Suggest(word string, candidates []string) string {
	meant, found := Closest(word, candidates)
	if !found {
		meant, found = onlyOverlap(word, candidates)
	}
	if !found {
		return ""
	}
	return fmt.Sprintf("did you mean %q?", meant)
}

func onlyOverlap(word string, candidates []string) (match string, found bool) {
	const shortest = 4 // shorter words overlap by chance
	word = Fold(word)
	matches := 0
	for _, candidate := range candidates {
		folded := Fold(candidate)
		if min(len(word), len(folded)) >= shortest && (strings.Contains(folded, word) || strings.HasPrefix(word, folded)) {
			match = candidate
			matches++
		}
	}
	return match, matches == 1
}

// distance counts the insertions, deletions, replacements and swaps of
// neighbours that turn a into b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			replace := previous[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			row[j] = min(replace, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

// OneOf lists choices as "a, b or c". A long list is cut short.
func OneOf(choices []string) string {
	const longest = 24
	last := len(choices) - 1
	switch {
	case last < 1:
		return strings.Join(choices, "")
	case last >= longest:
		return fmt.Sprintf("%s or %d others", strings.Join(choices[:longest-1], ", "), len(choices)-longest+1)
	default:
		return strings.Join(choices[:last], ", ") + " or " + choices[last]
	}
}

// WithHint appends a hint, if there is one, to a message.
func WithHint(message, hint string) string {
	if hint == "" {
		return message
	}
	return message + "; " + hint
}
