package config

import (
	"cmp"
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
	executorsKeys = append([]string{"defaults", "pools", "schedules"}, poolkey.ServiceKeys.Names()...)
	bootOnlyKeys  = []string{"pool", "shutdown", "awaitterminationperiod"}

	// YAML takes these spaces for part of a key, which then lands at the top level.
	falseIndent = regexp.MustCompile(`^[\p{Zs}\x{200b}]`)
	// Inside { }, a comma ends an unquoted value, and the rest of it becomes a key.
	restOfCron = regexp.MustCompile(`^[\d*]|^(?i:[a-z]{3}(-[a-z]{3})?|LW?)( |$)`)
	missingGap = regexp.MustCompile(`^[\w.-]+(:\S|\s*=|：)`)
)

func unknownKey(e entry) string {
	return spelling.WithHint("unknown key "+fault.Quote(e.Place.stray), unknownKeyHint(e))
}

func unknownKeyHint(e entry) string {
	at, stray := e.Place, e.Place.stray
	_, isPoolKey := poolkey.Find(stray)
	_, isTaskKey := poolkey.TaskKeys.Find(stray)
	_, isRetryKey := poolkey.TaskKeys.Find(poolkey.Retry + "." + stray)
	_, isBreakerKey := poolkey.Find(poolkey.Breaker + "." + stray)
	_, isServiceKey := poolkey.ServiceKeys.Find(stray)
	switch {
	case at.level == atSetting:
		return "the key before it takes a value, not more keys"
	case at.level == atTasks:
		return "want the name of a stored task, a schedule or an executor.Name"
	case missingGap.MatchString(stray):
		return "write a colon and a space after each key"
	case at.level == atExecutors && (isPoolKey || spelling.Fold(stray) == poolkey.Tasks):
		return "it belongs under defaults, or under a pool in pools"
	case at.level == atExecutors:
		return cmp.Or(spelling.Suggest(stray, executorsKeys), "want "+spelling.OneOf(executorsKeys)+" (a pool goes under pools)")
	case at.level == atGroup:
		names := at.owner.keys().Under(at.group)
		return cmp.Or(spelling.Suggest(stray, names), "want "+spelling.OneOf(names))
	case isServiceKey:
		return "it belongs directly under executors"
	case at.owner.task != "" && isPoolKey:
		return "it is a key of the whole pool, and a task has only retry and taskTimeout; move it up, or give the task a pool of its own"
	case at.owner.task != "" && isRetryKey:
		return "it belongs under retry"
	case at.owner.keys() == poolkey.PoolKeys && isBreakerKey:
		return "it belongs under breaker"
	case at.owner.task != "":
		return poolkey.TaskKeys.Hint(stray)
	case at.owner.kind == scheduleKind && isTaskKey:
		return "it belongs under the schedule's pool, in pools, or there under tasks and the schedule's name"
	case at.owner.kind == scheduleKind && isPoolKey:
		return "it belongs under the schedule's pool, in pools"
	case at.owner.kind == scheduleKind && yamlfile.IsEmpty(e.Value) && restOfCron.MatchString(stray):
		return "if this is the rest of a cron expression, quote the expression"
	case at.owner.kind != scheduleKind && slices.Contains(bootOnlyKeys, spelling.Fold(stray)):
		return spelling.WithHint(poolkey.PoolKeys.Hint(stray), importHint)
	case e.Name != stray && yamlfile.IsMapping(e.Value):
		return fmt.Sprintf("a dot separates keys, so a %s's name cannot hold one", cmp.Or(at.owner.kind, poolKind))
	default:
		return at.owner.keys().Hint(stray)
	}
}

func notAMapping(e entry) string {
	found := yamlfile.Describe(e.Value)
	text, _ := yamlfile.Text(e.Value, "")
	owner := e.Place.owner
	_, nameIsKey := owner.keys().Find(owner.name)
	_, nameIsServiceKey := poolkey.ServiceKeys.Find(owner.name)
	switch {
	case e.Place.level == atTasks:
		return fmt.Sprintf(`found %s, want a mapping of each task's name to its keys, as in "export: {taskTimeout: 5m}"`, found)
	case owner.task != "":
		return fmt.Sprintf(`found %s, want a mapping of retry and taskTimeout under the task's name, as in "export: {retry: 5}"`, found)
	case nameIsServiceKey:
		return fmt.Sprintf("found %s, want a mapping of the %s's keys; if this is a key, it belongs directly under executors", found, owner.kind)
	case missingGap.MatchString(text):
		return fmt.Sprintf("found %s, want keys; write a colon and a space after each", found)
	case e.Place.level == atExecutors:
		return fmt.Sprintf("found %s, want a mapping of %s", found, spelling.OneOf(executorsKeys))
	case e.Place.level == atPools:
		return fmt.Sprintf(`found %s, want a mapping of each pool's name to its keys, as in "email: {core: 4}"`, found)
	case e.Place.level == atSchedules:
		return fmt.Sprintf(`found %s, want a mapping of each schedule's name to its keys, as in "poll: {fixedDelay: 5s}"`, found)
	case nameIsKey:
		return fmt.Sprintf("found %s, want a mapping of the %s's keys; if this is a key, indent it under its %[2]s", found, owner.kind)
	case owner.kind == scheduleKind:
		return fmt.Sprintf(`found %s, want a mapping of keys, as in {cron: "0 30 2 * * *"} or {fixedRate: 10s}`, found)
	default:
		return fmt.Sprintf(`found %s, want a mapping of keys, as in "core: 4"`, found)
	}
}

// checkTopLevel looks among the application's keys for misspelt or misplaced ones
// of ours, which would otherwise be ignored without a word.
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
	noKeys := func() []string { return nil }
	meant := place{}.Descend(rootPath+e.Name[len(e.Place.stray):], noKeys)
	if meant.level != atExecutors || meant.lost {
		return !meant.lost
	}
	return slices.ContainsFunc(file.Keys(e.Value), func(key string) bool { return !meant.Descend(key, noKeys).lost })
}
