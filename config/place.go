package config

import (
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// level is what a key stands for.
type level int

const (
	atTop       level = iota
	atExecutors       // executors
	atPools           // executors.pools
	atSchedules       // executors.schedules
	atSection         // executors.defaults, executors.pools.email, executors.schedules.digest, a task
	atTasks           // executors.pools.email.tasks
	atGroup           // executors.pools.email.retry, executors.pools.email.breaker
	atSetting         // executors.pools.email.core, executors.store
)

// owner is what a setting belongs to. The zero value is the whole service.
type owner struct {
	kind ownerKind
	name string // of a pool or a schedule
	task string // if the setting is under the tasks of a pool or of defaults
}

func (o owner) withTask(name string) owner {
	o.task = name
	return o
}

type ownerKind string

const (
	poolKind     ownerKind = "pool"
	scheduleKind ownerKind = "schedule"
)

// defaultsOwner has the settings that every pool inherits.
var defaultsOwner = owner{kind: "defaults"}

func (o owner) path() string {
	if o.task != "" {
		return joinPath(joinPath(o.withTask("").path(), poolkey.Tasks), o.task)
	}
	switch o.kind {
	case poolKind:
		return joinPath(poolsPath, o.name)
	case scheduleKind:
		return joinPath(schedulesPath, o.name)
	case defaultsOwner.kind:
		return defaultsPath
	default:
		return rootPath
	}
}

func (o owner) pathOf(key *poolkey.Key) string { return o.path() + "." + key.Name }

func (o owner) keys() *poolkey.Table {
	switch {
	case o.task != "":
		return poolkey.TaskKeys
	case o.kind == poolKind, o.kind == defaultsOwner.kind:
		return poolkey.PoolKeys
	case o.kind == scheduleKind:
		return poolkey.ScheduleKeys
	default:
		return poolkey.ServiceKeys
	}
}

func (o owner) section() place { return place{level: atSection, path: o.path(), owner: o} }

// setting returns the place of the owner's key with that name, if there is one.
func (o owner) setting(name string) (place, bool) {
	key, found := o.keys().Find(name)
	if !found {
		return place{}, false
	}
	return place{level: atSetting, path: o.pathOf(key.Key), owner: o, key: key}, true
}

// place is where a key leads in the structure of a configuration.
type place struct {
	level level
	path  string
	owner owner
	group string           // at atGroup
	key   poolkey.Spelling // at atSetting
	// lost is true if a part of the key is unknown. stray is that part, and level
	// is where the parts before it led.
	lost  bool
	stray string
}

// Descend follows a key, which may be dotted.
func (p place) Descend(key string, below func() []string) place {
	// A missing space after "store:" makes a URL part of the key. Its password
	// could not be recognised once the key is cut at a dot.
	for name := range strings.SplitSeq(fault.Redact(key), ".") {
		if p.level == atTasks {
			return p.task(key, below)
		}
		_, key, _ = strings.Cut(key, ".")
		next, known := p.child(name)
		if !known {
			p.lost, p.stray = true, name
			if p.level != atTop {
				p.path = joinPath(p.path, name)
			}
			break
		}
		p = next
	}
	return p
}

// task follows a key under tasks. A task's name may hold dots, so the key is all name
// unless it ends with one of a task's keys, as "mail.send.retry.attempts" does. Even
// then it is a name if a task's keys are below it, as in "payment.retry: {retry: 5}".
func (p place) task(key string, below func() []string) place {
	if key == "" {
		p.lost = true
		return p
	}
	named := p.owner.withTask(key).section()
	parts := strings.Split(key, ".")
	for i := max(len(parts)-2, 1); i < len(parts); i++ {
		name := strings.Join(parts[:i], ".")
		to := p.owner.withTask(name).section().Descend(strings.Join(parts[i:], "."), nil)
		if name != "" && !to.lost && !slices.ContainsFunc(below(), func(key string) bool { return !named.Descend(key, nil).lost }) {
			return to
		}
	}
	return named
}

func (p place) child(name string) (child place, known bool) {
	switch folded := spelling.Fold(name); {
	case p.level == atTop:
		return place{level: atExecutors, path: rootPath}, folded == rootPath
	case p.level == atExecutors && folded == "defaults":
		return defaultsOwner.section(), true
	case p.level == atExecutors && folded == "pools":
		return place{level: atPools, path: poolsPath}, true
	case p.level == atExecutors && folded == "schedules":
		return place{level: atSchedules, path: schedulesPath}, true
	case p.level == atPools:
		return owner{kind: poolKind, name: name}.section(), true
	case p.level == atSchedules:
		return owner{kind: scheduleKind, name: name}.section(), true
	case p.level == atSection && p.owner.keys().Under(folded) != nil:
		return place{level: atGroup, path: joinPath(p.path, folded), owner: p.owner, group: folded}, true
	case p.level == atSection && p.owner.keys() == poolkey.PoolKeys && folded == poolkey.Tasks:
		return place{level: atTasks, path: joinPath(p.path, poolkey.Tasks), owner: p.owner}, true
	case p.level == atGroup && folded != "":
		return p.owner.setting(p.group + "." + name)
	case p.level == atExecutors, p.level == atSection:
		return p.owner.setting(name)
	default:
		return place{}, false
	}
}

// Path is empty for the application's own keys.
func (p place) Path() string { return p.path }

// HasKeys reports whether the place holds a mapping rather than a value.
func (p place) HasKeys() bool { return !p.lost && p.level != atSetting }
