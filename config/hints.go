package config

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

const importHint = `"poolhouse import" converts Spring Boot's spring.task.execution block`

var (
	executorsKeys = []string{"default", "defaults", "pools"}
	bootOnlyKeys  = []string{"pool", "shutdown", "awaitterminationperiod"}

	// YAML takes these for part of a key, which then lands at the top level.
	falseIndent = regexp.MustCompile(`^[\p{Zs}\x{200b}]`)
	missingGap  = regexp.MustCompile(`^[\w.-]+(:\S|\s*=|：)`)
)

func unknownKey(e entry) string {
	return spelling.WithHint("unknown key "+fault.Quote(e.Place.stray), unknownKeyHint(e))
}

func unknownKeyHint(e entry) string {
	stray := e.Place.stray
	_, isPoolKey := poolkey.Find(stray)
	switch {
	case e.Place.level > atSection:
		return "the key before it takes a value, not more keys"
	case missingGap.MatchString(stray):
		return "write a colon and a space after each key"
	case e.Place.level == atExecutors && isPoolKey:
		return "it belongs under defaults, or under a pool in pools"
	case e.Place.level == atExecutors:
		if suggestion := spelling.Suggest(stray, executorsKeys); suggestion != "" {
			return suggestion
		}
		return "want " + spelling.OneOf(executorsKeys) + " (a pool goes under pools)"
	case slices.Contains(bootOnlyKeys, spelling.Fold(stray)):
		return spelling.WithHint(poolkey.Hint(stray), importHint)
	case e.Name != stray && yamlfile.IsMapping(e.Value):
		return "a dot separates keys, so a pool's name cannot hold one"
	default:
		return poolkey.Hint(stray)
	}
}

func notAMapping(e entry) string {
	found := yamlfile.Describe(e.Value)
	text, _ := yamlfile.Text(e.Value, "")
	_, isPoolKey := poolkey.Find(e.Place.pool)
	switch {
	case missingGap.MatchString(text):
		return fmt.Sprintf("found %s, want keys; write a colon and a space after each", found)
	case e.Place.level == atExecutors:
		return fmt.Sprintf("found %s, want a mapping of %s", found, spelling.OneOf(executorsKeys))
	case e.Place.level == atPools:
		return fmt.Sprintf("found %s, want a mapping of each pool's name to its keys, as in \"email: {core: 4}\"", found)
	case isPoolKey:
		return fmt.Sprintf("found %s, want a mapping of the pool's keys; if this is a key, indent it under its pool", found)
	default:
		return fmt.Sprintf("found %s, want a mapping of keys, as in \"core: 4\"", found)
	}
}

// checkTopLevel looks among the application's keys for ours gone astray, which
// would otherwise be ignored without a word.
func (r *reader) checkTopLevel(file *yamlfile.File, entries []entry, hasExecutors bool) {
	for _, e := range entries {
		name := e.Place.stray
		switch {
		case falseIndent.MatchString(name):
			file.Report(e.Key, "", fmt.Sprintf("the key %s is indented with a no-break or wide space; use ordinary spaces", fault.Quote(e.Name)))
		case hasExecutors:
		case misspellsRoot(file, e):
			file.Report(e.Key, "", fmt.Sprintf("unknown key %s; did you mean %q?", fault.Quote(name), rootPath))
		case spelling.Fold(name) == "spring":
			r.noPoolsHint = importHint
		}
	}
}

// misspellsRoot reports whether a key is close to "executors" and holds what
// executors would. An application is free to have its own "executor".
func misspellsRoot(file *yamlfile.File, e entry) bool {
	if _, isClose := spelling.Closest(e.Place.stray, []string{rootPath}); !isClose {
		return false
	}
	meant := place{}.Descend(rootPath + e.Name[len(e.Place.stray):])
	if meant.level != atExecutors || meant.lost {
		return !meant.lost
	}
	return slices.ContainsFunc(file.Keys(e.Value), func(key string) bool { return !meant.Descend(key).lost })
}
