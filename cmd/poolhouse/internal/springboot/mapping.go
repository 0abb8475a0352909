package springboot

import (
	"fmt"
	"math"
	"strconv"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// mapping ties one of Boot's keys to ours.
type mapping struct {
	name        string
	key         *poolkey.Key
	bootDefault string // "" leaves our own default in force
	// reword rewrites a whole number that Boot reads differently. It is nil for
	// a key that takes no number.
	reword func(n int) (text, warning string)
}

var (
	executorPool = []mapping{
		{"pool.core-size", poolkey.Core, "8", asCount},
		{"pool.max-size", poolkey.Max, poolkey.Unbounded, asLimit},
		{"pool.queue-capacity", poolkey.QueueCapacity, poolkey.Unbounded, asCapacity},
		{"pool.keep-alive", poolkey.KeepAlive, "60s", asMilliseconds},
		{"pool.allow-core-thread-timeout", poolkey.AllowCoreTimeout, "true", nil},
	}
	schedulerPool = []mapping{
		{"pool.size", poolkey.Core, "1", asCount},
		{"pool.size", poolkey.Max, "1", asLimit},
	}
	executorPrefix   = mapping{"thread-name-prefix", poolkey.ThreadNamePrefix, "task-", nil}
	schedulerPrefix  = mapping{"thread-name-prefix", poolkey.ThreadNamePrefix, "scheduling-", nil}
	concurrencyLimit = mapping{"simple.concurrency-limit", poolkey.Max, poolkey.Unbounded, asConcurrency}
	awaitPeriod      = mapping{"shutdown.await-termination-period", poolkey.AwaitTermination, "", asMilliseconds}
	phaseTimeout     = mapping{phaseTimeoutPath, poolkey.AwaitTermination, "30s", asMilliseconds}
)

// These keys decide between settings, and are not copied to one.
const (
	awaitKey  = "shutdown.await-termination"
	rejectKey = "simple.reject-tasks-when-limit-reached"
)

// knownNames lists the keys of a block that can be carried over, and knownKeys
// holds their folded paths.
var knownNames, knownKeys = func() (names []string, keys map[string]bool) {
	for _, m := range executorPool {
		names = append(names, m.name)
	}
	names = append(names, schedulerPool[0].name, executorPrefix.name, concurrencyLimit.name, awaitPeriod.name, awaitKey, rejectKey)
	keys = map[string]bool{}
	for _, name := range names {
		keys[pathOf(name)] = true
	}
	return names, keys
}()

func (m mapping) isDuration() bool {
	return m.key == poolkey.KeepAlive || m.key == poolkey.AwaitTermination
}

func asCount(n int) (text, warning string) { return strconv.Itoa(n), "" }

func asLimit(n int) (text, warning string) {
	if n >= math.MaxInt32 {
		return poolkey.Unbounded, ""
	}
	return asCount(n)
}

func asCapacity(n int) (text, warning string) { return asLimit(max(n, 0)) }

func asConcurrency(n int) (text, warning string) {
	if n < 0 {
		return poolkey.Unbounded, ""
	}
	return asLimit(n)
}

func asMilliseconds(n int) (text, warning string) {
	if n == 0 {
		return "0", ""
	}
	return fmt.Sprintf("%dms", n), fmt.Sprintf("%d has no unit, so it is read as milliseconds, as Spring Boot does; write %ds if seconds were meant", n, n)
}
