package health_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// The loads here are regular, so one round of advice must leave no refusal at all.
func TestAdviceCuresGeneratedLoads(t *testing.T) {
	t.Parallel()
	const seeds = 30
	advised := 0
	for seed := range uint64(seeds) {
		r := rand.New(rand.NewPCG(seed, 0))
		core := oneOf(r, 1, 2, 8)
		settings := fmt.Sprintf("core: %d, max: %d, queueCapacity: %d, growth: %s, policy: %s, rateLimit: %s, queueTimeout: %s",
			core, core*oneOf(r, 1, 3), oneOf(r, 0, 5, 50, 200), oneOf(r, "queue-first", "eager"), oneOf(r, "abort", "discard", "block", "caller-runs"),
			oneOf(r, "none", "none", "none", "5/s"), oneOf(r, "none", "none", "none", "2s"))
		size := oneOf(r, 1, 1, 10, 80)
		gap := time.Duration(size) * oneOf(r, 25*ms, 60*ms, 125*ms, 250*ms)
		took, phase := oneOf(r, 10*ms, 70*ms, 300*ms, 2*time.Second), oneOf(r, 0, 363*ms, 862*ms, 863*ms)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withService(t, settings, func(s *service) {
				time.Sleep(phase)
				s.serve(bursts(size, gap), s.takes(took))
				got := s.after(65 * time.Second)
				s.t.Logf("%s; %d tasks of %v every %v: %+v", settings, size, took, gap, got.Diagnosis)
				if len(got.Advice) == 0 {
					stats := s.pool.Stats()
					testkit.Equal(s.t, "tasks lost without advice", stats.Rejected+stats.Dropped, 0)
					return
				}
				advised++
				s.follow(s.keys, got.Advice)
				s.after(2 * time.Minute)
				before := s.turnedAway()
				got = s.after(time.Minute)
				testkit.Equal(s.t, "tasks turned away after two minutes", s.turnedAway()-before, 0)
				if len(got.Advice) > 0 {
					s.t.Errorf("afterwards got %+v", got.Diagnosis)
				}
			})
		})
	}
	if advised < seeds/2 {
		t.Errorf("only %d of %d loads got advice", advised, seeds)
	}
}
