package springboot_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/cmd/poolhouse/internal/springboot"
)

// numbered repeats a format, with each number and the one after it.
func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func TestCostlyFilesGiveAResultOrARefusalInBoundedMemory(t *testing.T) {
	const mostAllocated = 200 << 20
	for name, c := range map[string]struct{ text, want string }{
		"groups.yml": {"spring.profiles.active: g0\nspring.profiles.group:\n" + numbered("  g%d: g%d\n", 30_000) +
			"---\nspring.profiles: g30000\nCORE: 3", "core: 3"},
		"nested.yml":   {"CORE: " + strings.Repeat("${", 1300) + "a" + strings.Repeat("}", 1300), "nested more than 50"},
		"doubling.yml": {numbered("p%[1]d: ${p%[2]d}${p%[2]d}\n", 40) + "CORE: ${p0}", "more than 2 MiB"},
		"long.yml":     {"a: " + strings.Repeat("a", 3000) + "\nspring.task.execution.thread-name-prefix: ${a}${a}", "the limit is 4096"},
		"lists.yml": {"a: &a [" + strings.Repeat("a,", 10_000) + "]\n" +
			strings.Repeat("---\nspring.profiles: *a\n", 10_000), "more than 2 MiB"},
		"blocks.yml":      {numbered("spring.task.a%d.k: %d\n", 10_001), "more than 10000 blocks"},
		"warnings.yml":    {numbered("spring.task.execution.k%d: %d\n", 5000), "... and 4000 more"},
		"keys.properties": {strings.Repeat("a\n", 100_001), "more than 100000 keys"},
	} {
		t.Run(name, func(t *testing.T) {
			folder{name: c.text}.enter(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			yaml, warnings, err := springboot.Import([]string{name}, nil)
			runtime.ReadMemStats(&after)
			if got := fmt.Sprint(yaml, err, warnings); !strings.Contains(got, c.want) {
				t.Errorf("got %.500s", got)
			}
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > mostAllocated {
				t.Errorf("allocated %d MiB", allocated>>20)
			}
		})
	}
}
