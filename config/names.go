package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

const (
	rootPath     = "executors"
	defaultPath  = rootPath + ".default"
	defaultsPath = rootPath + ".defaults"
	poolsPath    = rootPath + ".pools"

	maxPools = 10_000
)

var (
	simpleName      = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	errTooManyPools = fmt.Errorf("more than %d pools, which is the limit", maxPools)
)

// joinPath extends a dotted key path, quoting a name that would blur it.
func joinPath(path, name string) string {
	if quoted := fault.Quote(name); !simpleName.MatchString(name) || len(quoted) != len(name)+len(`""`) {
		name = quoted
	}
	return path + "." + name
}

// poolNames holds the names of pools by their folded form, which is all that
// an environment variable can tell apart.
type poolNames map[string]string

// add admits a name, or says why not. The same name may be added again.
func (n poolNames) add(name string) error {
	if !simpleName.MatchString(name) {
		return fmt.Errorf("found the pool name %s, want only letters (A to Z), digits, - and _", fault.Quote(name))
	}
	folded := spelling.Fold(name)
	if other, taken := n[folded]; taken && other != name {
		return fmt.Errorf("the pool names %s and %s differ only in case, - or _; spell them alike or rename one",
			fault.Quote(other), fault.Quote(name))
	}
	n[folded] = name
	return nil
}

// unknown is the message for a name that belongs to no pool.
func (n poolNames) unknown(name string) string {
	names := slices.Sorted(maps.Values(n))
	message := fmt.Sprintf("found %s, want a declared pool: %s", fault.Quote(name), spelling.OneOf(names))
	return spelling.WithHint(message, spelling.Suggest(name, names))
}
