package springboot

import (
	"fmt"
	"math"
	"strconv"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// mapping ties one of Boot's keys to ours.
type mapping struct {
	name        string
	key         *poolkey.Key
	bootDefault string // "" leaves our own default in force
	// reword rewrites a whole number that Boot reads differently. It may be nil.
	reword func(n int) (text, warning string)
}

var mappings = []*mapping{
	{"pool.core-size", poolkey.Core, "8", nil},
	{"pool.max-size", poolkey.Max, poolkey.Unbounded, asLimit},
	{"pool.queue-capacity", poolkey.QueueCapacity, poolkey.Unbounded, asCapacity},
	{"pool.keep-alive", poolkey.KeepAlive, "60s", asMilliseconds},
	{"pool.allow-core-thread-timeout", poolkey.AllowCoreTimeout, "true", nil},
	{"thread-name-prefix", poolkey.ThreadNamePrefix, "task-", nil},
	{"shutdown.await-termination", poolkey.WaitForTasks, "", nil},
	{"shutdown.await-termination-period", poolkey.AwaitTermination, "", asMilliseconds},
}

func findMapping(name string) *mapping {
	for _, m := range mappings {
		if spelling.Fold(m.name) == spelling.Fold(name) {
			return m
		}
	}
	return nil
}

func asLimit(n int) (text, warning string) {
	if n >= math.MaxInt32 {
		return poolkey.Unbounded, ""
	}
	return strconv.Itoa(n), ""
}

func asCapacity(n int) (text, warning string) { return asLimit(max(n, 0)) }

func asMilliseconds(n int) (text, warning string) {
	if n == 0 {
		return "0", ""
	}
	return fmt.Sprintf("%dms", n), fmt.Sprintf("%d has no unit, so it is read as milliseconds, as Spring Boot does; write %ds if seconds were meant", n, n)
}
