package poolkey

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

var (
	boolean  = kind[bool]{parse: ParseBool, format: strconv.FormatBool, want: "true or false"}
	freeText = kind[string]{parse: func(text string) (string, error) { return text, nil }, format: yamlfile.Quote, want: "text"}
	poolName = kind[string]{parse: parseTrimmed, format: yamlfile.Quote, want: "the name of a pool"}
	policy   = withJavaNames(choice(executor.Block))
)

// none is how YAML turns a limit off.
const none = "none"

func isNone(text string) bool {
	word := strings.ToLower(strings.TrimSpace(text))
	return word == none || word == "off"
}

func parseTrimmed(text string) (string, error) { return strings.TrimSpace(text), nil }

// ParseBool reads the words that Spring takes for true and false.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, suggest(text, []string{"true", "false"})
}

type enum interface {
	~int
	fmt.Stringer
}

// choice is the kind of an enum whose values run from 0 to last.
func choice[E enum](last E) kind[E] {
	var names []string
	for value := E(0); value <= last; value++ {
		names = append(names, value.String())
	}
	return kind[E]{
		parse: func(text string) (E, error) {
			word := spelling.Fold(strings.Join(strings.Fields(text), ""))
			if i := slices.IndexFunc(names, func(name string) bool { return spelling.Fold(name) == word }); i >= 0 {
				return E(i), nil
			}
			return 0, suggest(word, names)
		},
		format: E.String,
		rule:   fmt.Sprintf("gte=0,lte=%d", int(last)),
		want:   spelling.OneOf(names),
	}
}

// javaAffixes surround a policy's name in the JDK's class for it.
var javaAffixes = regexp.MustCompile(`(?i)^\s*(java\.util\.concurrent\.)?ThreadPoolExecutor[.$]|policy\s*$`)

func withJavaNames(k kind[executor.Policy]) kind[executor.Policy] {
	parse := k.parse
	k.parse = func(text string) (executor.Policy, error) { return parse(javaAffixes.ReplaceAllString(text, "")) }
	return k
}

func suggest(word string, candidates []string) error {
	if suggestion := spelling.Suggest(word, candidates); suggestion != "" {
		return errors.New(suggestion)
	}
	return errNoHint
}
