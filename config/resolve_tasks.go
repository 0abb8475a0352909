package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/poolhouse/poolhouse/internal/pertask"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// taskNames returns the tasks that a pool, or defaults, declares or inherits.
func (r *reader) taskNames(o owner) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.tasks[o])), maps.Keys(r.tasks[defaultsOwner]))
	slices.Sort(names)
	return slices.Compact(names)
}

// resolveTasks gives a pool that has everything else the settings of its tasks. It
// reports whether any of them sets its attempts.
func (r *reader) resolveTasks(pool *poolkey.Pool, o owner) (haveAttempts bool) {
	ofPool, tasks := r.sectionOf(o), map[string]pertask.Own{}
	for _, name := range r.taskNames(o) {
		settings := section{}
		maps.Copy(settings, r.tasks[defaultsOwner][name])
		maps.Copy(settings, r.tasks[o][name])
		var task poolkey.Task
		if r.fill(&task, settings); task == (poolkey.Task{}) {
			continue // so that equal settings compare equal
		}
		haveAttempts = haveAttempts || task.Attempts.IsSet
		setsWaits := task.Backoff.IsSet || task.Multiplier.IsSet || task.MaxBackoff.IsSet || task.Jitter.IsSet
		if setsWaits && !task.Attempts.IsSet && !ofPool.hasAny(poolkey.Attempts) {
			r.warnings = append(r.warnings, fault.Warning{Pool: o.name, Message: fmt.Sprintf("task %s: %s", fault.Quote(name), noAttempts)})
		}
		if task.Backoff.IsSet && !ofPool.hasAny(poolkey.MaxBackoff) {
			task.DefaultMaxBackoff = pool.Retry.MaxBackoff
		}
		tasks[name] = pertask.Own(task)
	}
	*pertask.Of(pool) = pertask.NewTable(tasks)
	return haveAttempts
}

// tooManyTasks counts a task under defaults once for each pool, since each gets a copy.
func (r *reader) tooManyTasks() bool {
	count := 0
	for o, tasks := range r.tasks {
		if o == defaultsOwner {
			count += len(tasks) * len(r.pools.sections)
		} else {
			count += len(tasks)
		}
	}
	return count > maxTasks
}
