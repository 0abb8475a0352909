package adaptive_test

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/adaptive"
	"github.com/poolhouse/poolhouse/executor/internal/heap"
	"github.com/poolhouse/poolhouse/internal/scenario"
)

// simulation runs limiters against a dependency, from event to event.
type simulation struct {
	*scenario.Dependency
	random   *rand.Rand
	now      time.Duration
	events   heap.Heap[event]
	replicas []*replica
	// answer, if not nil, replaces the dependency's.
	answer func() (scenario.Answer, time.Duration)
}

type event struct {
	slot heap.Slot
	at   time.Duration
	do   func()
}

type replica struct {
	*adaptive.Limiter
	epoch   time.Time // each has a clock of its own
	running int
	endless bool
	queue   []time.Duration // when each waiting task came
	waits   []time.Duration
}

var outcomes = map[scenario.Answer]adaptive.Outcome{
	scenario.OK: adaptive.Succeeded, scenario.TimeOut: adaptive.Overloaded, scenario.BackOff: adaptive.Overloaded,
}

// simulate begins at a random time of day.
func simulate(s scenario.Scenario, seed uint64) *simulation {
	sim := &simulation{Dependency: s.Play(seed), random: rand.New(rand.NewPCG(seed, 1))}
	epoch := time.Unix(1_800_000_000, sim.random.Int64N(int64(24*time.Hour)))
	for range max(s.Replicas, 1) {
		skew := time.Duration(sim.random.Int64N(100)-50) * time.Millisecond
		sim.replicas = append(sim.replicas, &replica{Limiter: adaptive.New(1, s.Max()), epoch: epoch.Add(skew)})
	}
	return sim
}

func (sim *simulation) after(d time.Duration, do func()) {
	e := &event{at: sim.now + d, do: do}
	sim.events.Push(&e.slot, e, int64(e.at), sim.random.Uint64())
}

func (sim *simulation) run(d time.Duration) {
	end := sim.now + d
	for e := sim.events.Top(); e != nil && e.at <= end; e = sim.events.Top() {
		sim.events.Remove(&e.slot)
		sim.now = e.at
		e.do()
	}
	sim.now = end
}

func (sim *simulation) flood() {
	for _, r := range sim.replicas {
		r.endless = true
		sim.start(r)
	}
}

// offer submits tasks at random for a time. They would keep that many slots busy.
func (sim *simulation) offer(slots float64, lasts time.Duration) {
	r, end := sim.replicas[0], sim.now+lasts
	var arrive func()
	arrive = func() {
		if sim.now < end {
			r.queue = append(r.queue, sim.now)
			sim.start(r)
			sim.after(time.Duration(sim.random.ExpFloat64()*float64(sim.RunTime)/slots), arrive)
		}
	}
	arrive()
}

func (sim *simulation) start(r *replica) {
	for r.running < r.Limit() && (r.endless || len(r.queue) > 0) {
		if !r.endless {
			r.waits, r.queue = append(r.waits, sim.now-r.queue[0]), r.queue[1:]
		}
		r.running++
		attempt := r.Start(r.epoch.Add(sim.now), r.running)
		var answer scenario.Answer
		var took time.Duration
		if sim.answer == nil {
			answer, took = sim.Call(sim.now)
		} else {
			answer, took = sim.answer()
		}
		sim.after(took, func() {
			r.running--
			r.End(attempt, r.epoch.Add(sim.now), r.running, outcomes[answer])
			sim.start(r)
		})
	}
}

// limitDuring returns the median of the first replica's limit.
func (sim *simulation) limitDuring(d time.Duration) int {
	limits := make([]int, 101)
	for i := range limits {
		sim.run(d / 101)
		limits[i] = sim.replicas[0].Limit()
	}
	slices.Sort(limits)
	return limits[50]
}
