package springboot

import (
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

const (
	taskPath     = "spring.task"
	profilesPath = "spring.profiles"
	activatePath = "spring.config.activate"

	// maxDepth is deeper than any key that Boot has.
	maxDepth = 8
)

// place is a property's name: its segments as they were written.
type place []string

// Descend follows a key, which may be dotted.
func (p place) Descend(key string) place { return slices.Concat(p, strings.Split(key, ".")) }

// Path is the folded name, or "" if nothing at or below it matters to us.
func (p place) Path() string {
	path := spelling.Fold(strings.Join(p, "."))
	for _, ours := range []string{taskPath, profilesPath, activatePath} {
		if strings.HasPrefix(path+".", ours+".") || strings.HasPrefix(ours, path+".") {
			return path
		}
	}
	return ""
}

// HasKeys reports whether to look below the place.
func (p place) HasKeys() bool {
	_, key, _ := p.inBlock()
	return p.Path() != "" && len(p) < maxDepth && findMapping(key) == nil
}

// inBlock splits a name such as spring.task.execution.pool.core-size into its
// block and the key within it.
func (p place) inBlock() (block, key string, found bool) {
	if !strings.HasPrefix(p.Path(), taskPath+".") {
		return "", "", false
	}
	return p[2], strings.Join(p[3:], "."), true
}

// String returns the name as it was written.
func (p place) String() string { return fault.Name(strings.Join(p, ".")) }
