package springboot

import (
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// The properties that an import follows, as folded paths.
const (
	taskPath         = "spring.task"
	virtualPath      = "spring.threads.virtual.enabled"
	phaseTimeoutPath = "spring.lifecycle.timeoutpershutdownphase"
	importPath       = "spring.config.import"
	onProfilePath    = "spring.config.activate.onprofile"
	onPlatformPath   = "spring.config.activate.oncloudplatform"
	profilesPath     = "spring.profiles"
	activePath       = "spring.profiles.active"
	defaultPath      = "spring.profiles.default"
	includePath      = "spring.profiles.include"
	groupPath        = "spring.profiles.group"
)

var followedPaths = []string{taskPath, virtualPath, phaseTimeoutPath, importPath, onProfilePath, onPlatformPath, profilesPath}

// Keys are not read under a name of maxNameSize bytes or more. Each key copies
// its parent's name, so a long one would cost much memory.
const maxNameSize = 200

// place is a property's name, as it was written and as a folded path. All the
// spellings that Boot takes for one name have the same path.
type place struct{ name, path string }

var brackets = strings.NewReplacer(".[", ".", "[]", "", "[", ".", "]", "")

// dotted writes an index as one more part of the name: a[0] becomes a.0.
func dotted(name string) string {
	if !strings.Contains(name, "[") {
		return name
	}
	return brackets.Replace(name)
}

func pathOf(name string) string { return spelling.Fold(dotted(name)) }

// within reports whether a path is parent, or lies below it.
func within(path, parent string) bool {
	rest, found := strings.CutPrefix(path, parent)
	return found && (rest == "" || rest[0] == '.')
}

// Descend follows a key, which may be dotted or indexed.
func (p place) Descend(key string, _ func() []string) place {
	if p.name != "" && !strings.HasPrefix(key, "[") {
		key = "." + key
	}
	return place{p.name + key, p.path + pathOf(key)}
}

// Path is the folded path, or "" for a property that only a placeholder could
// make use of.
func (p place) Path() string {
	if slices.ContainsFunc(followedPaths, func(followed string) bool { return within(p.path, followed) || within(followed, p.path) }) {
		return p.path
	}
	return ""
}

// HasKeys reports whether to look below the place.
func (p place) HasKeys() bool {
	return len(p.name) < maxNameSize && !knownKeys[p.blockKey()]
}

// String returns the name as it was written.
func (p place) String() string { return fault.Name(p.name) }

// inBlock splits a name such as spring.task.execution.pool.core-size into its
// block and the key within it, both as they were written.
func (p place) inBlock() (block, key string, found bool) {
	if found = strings.HasPrefix(p.path, taskPath+"."); found {
		block, key, _ = strings.Cut(p.below(taskPath), ".")
	}
	return block, key, found
}

// below returns what the name has after a path that it lies below.
func (p place) below(parent string) string {
	parts := strings.SplitN(dotted(p.name), ".", strings.Count(parent, ".")+2)
	return parts[len(parts)-1]
}

// blockKey returns the folded key within a block, or "" outside any.
func (p place) blockKey() string {
	if rest, found := strings.CutPrefix(p.path, taskPath+"."); found {
		_, key, _ := strings.Cut(rest, ".")
		return key
	}
	return ""
}
