package config_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

var fuzzSeeds = []string{
	emailPool("core: 2*cpu+1", "max: unbounded", "keepAlive: P1DT2H", "policy: CallerRunsPolicy", "prestart: yes"),
	"a: &a {core: 1, max: '${A:${B:4}}'}\nexecutors:\n  default: b\n  defaults: *a\n  pools:\n    b:\n      <<: [*a, *a]\n",
	"executors.pools.a.keepAliveSeconds: 1_0\n---\nexecutors: {pools: {a: {queueCapacity: 0, taskTimeout: 1.5d}}}\n",
	emailPool("retry: {attempts: 3, jitter: 0.5}", "rateLimit: 5/10s", "durable: on") + "  store: sqlite:a\n---\n" + emailPool("retry: 2"),
	emailPool("tasks:", "  a.b: {retry: 2, taskTimeout: none}", "  c.retry.backoff: 1s") + "  defaults: {tasks: {c: {retry: {jitter: 0}}}}\n",
	oneSchedule("fixedRate: 1s", "initialDelay: 1s") + "---\nspring.profiles: a\n" + oneSchedule(`cron: "0 0 1 L * ?"`, "zone: UTC"),
}

// checkReader holds for any input: a valid configuration, or an error with one
// positioned line for each fault.
func checkReader(t *testing.T, data []byte) {
	cfg, err := config.Parse(data)
	if err == nil {
		if err := cfg.Validate(); err != nil {
			t.Fatalf("%q was read, but is invalid: %v", data, err)
		}
		return
	}
	for i, line := range strings.Split(err.Error(), "\n") {
		if i > fault.MaxShown || i < fault.MaxShown && !strings.HasPrefix(line, "<yaml>:") {
			t.Fatalf("%q gave the stray line %q", data, line)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(checkReader)
}

func TestDamagedFilesNeverPanicOrHang(t *testing.T) {
	t.Parallel()
	pieces := []string{
		"", " ", "\n", "\r", "\t", ": ", "- ", "? ", "{", "}", "[", "]", "&a ", "*a", "<<: ", "${", "!!", "|", "'", `"`, "#",
		".", "0", "-", "~", "\n---\n", "\x00", "\xff", "\uFEFF", "executors", "99999999999999999999",
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		data := []byte(fuzzSeeds[random.IntN(len(fuzzSeeds))])
		for range 1 + random.IntN(3) {
			at := random.IntN(len(data))
			data = slices.Replace(data, at, min(at+random.IntN(3), len(data)), []byte(pieces[random.IntN(len(pieces))])...)
		}
		checkReader(t, data)
	}
}
