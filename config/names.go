package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

const (
	rootPath      = "executors"
	defaultsPath  = rootPath + ".defaults"
	poolsPath     = rootPath + ".pools"
	schedulesPath = rootPath + ".schedules"

	maxPools     = 10_000
	maxSchedules = 15_000
	maxTasks     = 100_000
)

var simpleName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// joinPath extends a dotted key path. It quotes a name that is long, or that has
// other characters than a pool's name may have.
func joinPath(path, name string) string {
	switch {
	case len(name) > fault.MaxQuoted:
		// Quote cuts the name short. Keys are compared by their paths, so a digest
		// keeps apart two names that begin alike.
		sum := sha256.Sum256([]byte(name))
		name = fmt.Sprintf("%s~%x", fault.Quote(name), sum[:6])
	case !simpleName.MatchString(name):
		name = fault.Quote(name)
	}
	return path + "." + name
}

// names holds the names of the pools or of the schedules. It keeps them by their
// folded form, which is all that an environment variable can tell apart.
type names struct {
	kind     ownerKind
	limit    int
	byFolded map[string]string
	unknowns int // how often unknown has been called
}

func newPoolNames() *names {
	return &names{kind: poolKind, limit: maxPools, byFolded: map[string]string{}}
}

func newScheduleNames() *names {
	return &names{kind: scheduleKind, limit: maxSchedules, byFolded: map[string]string{}}
}

// add admits a name, or says why not. The same name may be added again.
func (n *names) add(name string) error {
	if !simpleName.MatchString(name) {
		return fmt.Errorf("found the %s name %s, want only letters (A to Z), digits, - and _", n.kind, fault.Quote(name))
	}
	folded := spelling.Fold(name)
	if other, taken := n.byFolded[folded]; taken && other != name {
		return fmt.Errorf("the %s names %s and %s differ only in case, - or _; spell them alike or rename one",
			n.kind, fault.Quote(other), fault.Quote(name))
	}
	n.byFolded[folded] = name
	return nil
}

func (n *names) tooMany() string {
	return fmt.Sprintf("more than %d %ss, which is the limit", n.limit, n.kind)
}

// unknown is the message for a name that was not added.
func (n *names) unknown(name string) string {
	message := fmt.Sprintf("found %s, want a declared %s", fault.Quote(name), n.kind)
	if len(n.byFolded) == 0 {
		return message + ", but there are none"
	}
	// Each of thousands of schedules may have this fault, and a hint looks at every name.
	const mostSearched = 20_000
	if n.unknowns++; n.unknowns*len(n.byFolded) > mostSearched {
		return message
	}
	declared := slices.Sorted(maps.Values(n.byFolded))
	return spelling.WithHint(message+": "+spelling.OneOf(declared), spelling.Suggest(name, declared))
}
