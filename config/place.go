package config

import (
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// level is what a key stands for.
type level int

const (
	atTop       level = iota
	atExecutors       // executors
	atPools           // executors.pools
	atSection         // executors.defaults, executors.pools.email
	atSetting         // executors.pools.email.core
	atDefault         // executors.default
)

// place is where a key leads in the structure of a configuration.
type place struct {
	level level
	path  string
	// inPool is true at and below the pool that is named pool.
	inPool bool
	pool   string
	key    poolkey.Spelling // atSetting
	// lost is true if the key went on from level with stray, which means
	// nothing there.
	lost  bool
	stray string
}

// Descend follows a key, which may be dotted.
func (p place) Descend(key string) place {
	for name := range strings.SplitSeq(key, ".") {
		if p = p.child(name); p.lost {
			break
		}
	}
	return p
}

func (p place) child(name string) place {
	folded := spelling.Fold(name)
	key, isKey := poolkey.Find(name)
	switch {
	case p.level == atTop && folded == rootPath:
		return place{level: atExecutors, path: rootPath}
	case p.level == atExecutors && folded == "default":
		return place{level: atDefault, path: defaultPath}
	case p.level == atExecutors && folded == "defaults":
		return place{level: atSection, path: defaultsPath}
	case p.level == atExecutors && folded == "pools":
		return place{level: atPools, path: poolsPath}
	case p.level == atPools:
		return place{level: atSection, path: joinPath(poolsPath, name), inPool: true, pool: name}
	case p.level == atSection && isKey:
		p.level, p.path, p.key = atSetting, joinPath(p.path, key.Name), key
	case p.level == atTop:
		p.lost, p.stray = true, name
	default:
		p.lost, p.stray, p.path = true, name, joinPath(p.path, name)
	}
	return p
}

// Path is empty for the application's own keys.
func (p place) Path() string { return p.path }

// HasKeys reports whether the place holds a mapping rather than a value.
func (p place) HasKeys() bool { return !p.lost && p.level <= atSection }
