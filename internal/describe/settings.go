// Package describe puts a configuration into words, for logs and for the
// check command.
package describe

import (
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// Setting is a key and its value, both as YAML spells them.
type Setting struct{ Key, Value string }

// Settings returns every key of the pool, always in the same order.
func Settings(pool config.Pool) []Setting {
	settings := make([]Setting, len(poolkey.All))
	for i, key := range poolkey.All {
		settings[i] = Setting{key.Name, key.Format((*poolkey.Pool)(&pool))}
	}
	return settings
}
