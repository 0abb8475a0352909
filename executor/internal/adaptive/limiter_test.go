package adaptive_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/adaptive"
	"github.com/poolhouse/poolhouse/internal/scenario"
)

const ms = time.Millisecond

// onEachSize runs the test on steady dependencies, with a few seeds.
func onEachSize(t *testing.T, test func(t *testing.T, sim *simulation)) {
	t.Parallel()
	for _, s := range []scenario.Scenario{
		{Slots: 4, RunTime: time.Second, Spread: 0.5}, {Slots: 12, RunTime: 300 * ms, Spread: 1}, {Slots: 20, RunTime: 2 * time.Second, Spread: 0.5},
		{Slots: 40, RunTime: 100 * ms, Spread: 0.5}, {Slots: 120, RunTime: 1500 * ms},
	} {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(s.Slots, " slots, seed ", seed), func(t *testing.T) { test(t, simulate(s, seed)) })
		}
	}
}

func (sim *simulation) expectNear(t *testing.T, slots int, d time.Duration) {
	t.Helper()
	if limit := sim.limitDuring(d); float64(limit) < 0.8*float64(slots) || float64(limit) > 1.6*float64(slots) {
		t.Errorf("at %v the limit is %d, for %d slots", sim.now, limit, slots)
	}
}

func TestHalfLoadHardlyWaits(t *testing.T) {
	onEachSize(t, func(t *testing.T, sim *simulation) {
		r, half := sim.replicas[0], float64(sim.Slots)/2
		for _, before := range []string{"a cold start", "an overload and a quiet time"} {
			sim.offer(half, 400*sim.RunTime)
			sim.run(30 * sim.RunTime)
			var sum time.Duration
			for _, wait := range r.waits {
				sum += wait
			}
			if mean := sum / time.Duration(len(r.waits)); mean > sim.RunTime {
				t.Errorf("after %s, the mean wait is %v", before, mean)
			}
			r.waits = nil
			sim.run(370 * sim.RunTime)
			if slices.Sort(r.waits); r.waits[len(r.waits)*19/20] >= sim.RunTime {
				t.Errorf("long after %s, a twentieth wait %v", before, r.waits[len(r.waits)*19/20])
			}

			sim.flood()
			sim.run(100 * sim.RunTime)
			r.endless = false
			sim.offer(0.2, 1000*sim.RunTime)
			sim.run(1000 * sim.RunTime)
			r.waits = nil
		}
	})
}

func TestAnOutageIsOverAMinuteAfterItsEnd(t *testing.T) {
	onEachSize(t, func(t *testing.T, sim *simulation) {
		sim.flood()
		for _, outage := range []struct {
			answer      scenario.Answer
			took, lasts time.Duration
		}{
			{scenario.TimeOut, 10 * time.Second, 10 * time.Minute}, {scenario.BackOff, 20 * ms, time.Minute},
			{scenario.BackOff, 20 * ms, sim.RunTime}, {scenario.Error, 10 * time.Second, 10 * time.Minute},
		} {
			sim.run(200 * sim.RunTime)
			sim.answer = func() (scenario.Answer, time.Duration) { return outage.answer, outage.took }
			if sim.run(outage.lasts); outage.answer == scenario.Error {
				sim.expectNear(t, sim.Slots, time.Minute)
			} else if limit := sim.replicas[0].Limit(); limit > 2 && outage.lasts >= time.Minute {
				t.Errorf("during %+v, the limit is %d", outage, limit)
			}
			sim.answer = nil
			sim.run(time.Minute)
			sim.expectNear(t, sim.Slots, 150*sim.RunTime)
		}
	})
}

func TestASmallSlowdownCostsAQuarterAtMostUntilTheNextProbe(t *testing.T) {
	s := scenario.Scenario{Slots: 40, RunTime: 100 * ms, Spread: 0.3, RunTimeBy: 1.35}
	sim := simulate(s, 1)
	sim.flood()
	sim.run(s.Change())
	sim.expectNear(t, s.Slots, 30*time.Second)
	sim.run(s.Length() - sim.now)
	if got := sim.Result(); got.Throughput < 0.95 {
		t.Errorf("got %v", got)
	}
}

func TestALightLoadGetsTheWorkersThatASlowdownCallsFor(t *testing.T) {
	for _, before := range []time.Duration{0, time.Minute} {
		sim := simulate(scenario.Scenario{Slots: 10, RunTime: 25 * ms, Spread: 0.3}, 1)
		r := sim.replicas[0]
		if before > 0 { // an overload ends the slow start
			sim.flood()
			sim.run(before)
			r.endless = false
		}
		sim.offer(2, 2*time.Minute)
		sim.run(time.Minute)
		sim.answer = func() (scenario.Answer, time.Duration) { return scenario.OK, 450 * ms }
		if sim.run(30 * time.Second); r.Limit() < 36 {
			t.Errorf("the limit is %d, where 36 workers are needed", r.Limit())
		}
	}
}

func TestAHiccupLeavesNoLastingCeiling(t *testing.T) {
	for seed := range uint64(10) {
		for _, share := range []float64{1, 0.5} {
			sim := simulate(scenario.Scenario{Slots: 40, RunTime: 2 * time.Second, Spread: 0.5}, seed)
			sim.offer(20, 20*time.Minute)
			sim.run(10 * time.Minute)
			sim.answer = func() (scenario.Answer, time.Duration) {
				if sim.random.Float64() < share {
					return scenario.BackOff, 10 * ms
				}
				return sim.Call(sim.now)
			}
			sim.run(5 * time.Second)
			sim.answer = nil
			if sim.run(time.Minute); sim.limitDuring(time.Minute) < 20 {
				t.Errorf("seed %d: two minutes after %v were refused, the limit is %d", seed, share, sim.replicas[0].Limit())
			}
		}
	}
}

func TestRunTimesThatComeInRunsAreNotTakenForWaiting(t *testing.T) {
	sim, calls := simulate(scenario.Scenario{Slots: 10}, 1), 0
	sim.answer = func() (scenario.Answer, time.Duration) {
		calls++
		return scenario.OK, time.Duration(100+calls/100%2*200+sim.random.IntN(20)) * ms
	}
	sim.flood()
	sim.run(2 * time.Minute)
	if limit := sim.limitDuring(10 * time.Minute); limit != sim.Max() {
		t.Errorf("the limit is %d of %d", limit, sim.Max())
	}
}

func TestALoadThatJustFitsIsNotProbed(t *testing.T) {
	sim := simulate(scenario.Scenario{Slots: 1000, RunTime: 100 * ms, Spread: 0.2}, 1)
	r := sim.replicas[0]
	r.SetBounds(1, 200)
	sim.offer(160, 2*time.Minute)
	sim.run(10 * time.Second)
	r.waits = nil
	if sim.run(2 * time.Minute); slices.Max(r.waits) > sim.RunTime/2 {
		t.Errorf("a task waited %v", slices.Max(r.waits))
	}
}

func TestReplicasWhoseClocksDifferShareEvenly(t *testing.T) {
	s := scenario.Scenario{Slots: 80, RunTime: 100 * ms, Spread: 0.5, Replicas: 8}
	sim := simulate(s, 1)
	sim.flood()
	sim.run(s.Length())
	if got := sim.Result(); !got.Meets(scenario.Result{Throughput: 0.95, Latency: 1.4}) {
		t.Errorf("got %v", got)
	}
}

func TestTasksThatCallNothingDoNotHideTheOthers(t *testing.T) {
	sim := simulate(scenario.Scenario{Slots: 20, RunTime: 100 * ms, Spread: 0.5}, 1)
	sim.answer = func() (scenario.Answer, time.Duration) {
		if sim.random.IntN(5) > 0 {
			return scenario.OK, 0
		}
		return sim.Call(sim.now)
	}
	sim.flood()
	sim.run(time.Minute)
	sim.expectNear(t, 20, time.Minute)
}

func TestNewBoundsKeepWhatWasLearnt(t *testing.T) {
	sim := simulate(scenario.Scenario{Slots: 40, RunTime: 100 * ms, Spread: 0.5}, 1)
	sim.flood()
	sim.run(time.Minute)
	r := sim.replicas[0]
	learnt := r.Limit()
	for _, c := range [][3]int{{2, 1000, learnt}, {1, 10, 10}, {70, 100, 70}} {
		if r.SetBounds(c[0], c[1]); r.Limit() != c[2] {
			t.Errorf("between %d and %d, the limit is %d, want %d", c[0], c[1], r.Limit(), c[2])
		}
	}
}

func TestTasksThatHangRaiseTheLimitEverMoreSlowly(t *testing.T) {
	l, now := adaptive.New(0, 4), time.Unix(0, 0)
	var waits []time.Duration
	for running := 1; ; running++ {
		l.Start(now, running)
		at, stalls := l.StallsAt()
		if !stalls {
			break
		}
		waits, now = append(waits, at.Sub(now)), at
		l.Advance(now)
	}
	if !slices.Equal(waits, []time.Duration{5 * time.Second, 10 * time.Second, 15 * time.Second}) || l.Limit() != 4 {
		t.Errorf("the limit came to %d after waits of %v", l.Limit(), waits)
	}
}
