package executor_test

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// stressRound is one seeded mix of settings, tasks and disturbances.
type stressRound struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand // for the set-up, and then the meddler's
	pool   *stressPool
	first  executor.Settings
	before executor.Stats

	// A flood is many cheap tasks through a roomy FIFO queue, where submitters and
	// workers mostly keep to their own locks and the races are the narrowest.
	flood bool

	veteran, nested, reconfigures bool
	waits                         bool // whether it has delays, retries, snoozes, rate limits, breakers and pauses
	fancy                         int  // the percentage of tasks that are more than a bare function
	scripts                       [][]stressTask
	keys                          []stressKey
	closer                        *stressTask // the pool is closed when this one is submitted
	closing                       chan struct{}
	abrupt                        bool

	closed                                    atomic.Bool
	ended, failures, anonymousDrops, returned atomic.Uint64
}

// stressKey has no lock, so the race detector checks that the pool orders its tasks.
type stressKey struct {
	name   string
	busy   bool
	latest [maxSubmitters]int
	last   *stressTask
}

const (
	maxSubmitters = 6
	mostAttempts  = 3
	brief         = 50 * time.Microsecond
)

// stressTask is the plan for one task and the record of what became of it.
type stressTask struct {
	submitter, number        int
	key                      *stressKey
	priority                 int
	ending                   ending
	use                      stressUse
	yields, delayed, snoozes bool
	flakyAttempts            int // these return an error, whatever the ending
	child                    *stressTask

	submitted bool
	refusal   error
	future    *executor.Future[int]
	groupErr  error
	notBefore time.Time

	// Not atomic: that would slow the race detector, and hide a second run from it.
	runs, drops int
	snoozed     int // it is among the runs
	lastEnding  ending
}

// awaited reports whether the task's error goes to a future or a group.
func (task *stressTask) awaited() bool { return task.use >= submitAndLeave }

type stressTaskKey struct{}

// stressUse is how a task is submitted and waited for.
type stressUse uint8

const (
	executeBare stressUse = iota // the fast path; its drops cannot be told apart
	executeWithValues
	executeImpatiently
	submitAndLeave
	submitAndGet
	submitAndJoin
	submitAndCancel
	submitAndEndContext
	submitInGroup
	stressUses
)

func newStressRound(t *testing.T, seed uint64, veteran *stressPool) *stressRound {
	random := rand.New(rand.NewPCG(seed, 0))
	r := &stressRound{
		t: t, seed: seed, random: random, pool: veteran, closing: make(chan struct{}),
		veteran: seed%3 == 0, nested: random.IntN(3) == 0, waits: random.IntN(3) > 0, reconfigures: random.IntN(2) == 0,
		fancy: pick(random, 10, 30, 60, 100), abrupt: random.IntN(2) == 0,
	}
	order := pick(random, executor.FIFO, executor.Fair, executor.LIFO, executor.ByPriority)
	size := 4000
	if r.flood = seed%10 == 0; r.flood {
		order, size, r.fancy, r.waits = executor.FIFO, 12_000, random.IntN(2), false
	}
	if !r.veteran {
		r.pool = newStressPool(t, order)
	}
	r.pool.round.Store(r)
	r.first = r.randomSettings()
	ok(t, r.pool.Reconfigure(r.first))
	r.before = r.pool.Stats()

	if r.first.Order == executor.FIFO || r.first.Order == executor.Fair {
		for i := range pick(random, 0, 1, 3, 50) {
			r.keys = append(r.keys, stressKey{name: strconv.FormatUint(seed, 10) + "/" + strconv.Itoa(i)})
		}
	}
	r.scripts = make([][]stressTask, 1+random.IntN(maxSubmitters))
	length := size / len(r.scripts)
	for submitter := range r.scripts {
		r.scripts[submitter] = make([]stressTask, length)
		for i := range length {
			r.plan(&r.scripts[submitter][i], submitter, i+1)
		}
	}
	if !r.veteran && random.IntN(3) > 0 {
		r.closer = &r.scripts[0][random.IntN(length)]
	}
	return r
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (r *stressRound) randomSettings() executor.Settings {
	s := r.pool.Settings()
	s.Core = r.random.IntN(4)
	s.Max = max(1, s.Core+r.random.IntN(4))
	s.QueueCapacity = pick(r.random, 0, 1, 4, 64, 300, 1000, executor.Unbounded, executor.Unbounded)
	s.KeepAlive = pick(r.random, 0, brief, time.Hour)
	s.AllowCoreTimeout = s.KeepAlive > 0 && r.random.IntN(3) == 0
	s.Growth = pick(r.random, executor.QueueFirst, executor.Eager, executor.Adaptive)
	s.TaskTimeout = pick(r.random, 0, 0, 0, 0, 0, 0, 0, 0, brief, time.Hour)
	s.QueueTimeout = pick(r.random, 0, 0, 0, 0, 0, 0, 0, brief, 40*brief, time.Hour)
	s.Policy = pick(r.random, executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.Block)
	if r.waits {
		s.Retry = executor.Retry{Attempts: r.random.IntN(mostAttempts + 1), Backoff: pick(r.random, 0, brief), Multiplier: 2, Jitter: 0.5}
		s.RateLimit = pick(r.random, executor.Rate{}, executor.Rate{}, executor.Rate{Tasks: 5, Per: brief}, executor.Rate{Tasks: 2, Per: brief, Burst: 20})
		s.QueueCapacityPerKey = pick(r.random, 0, 1, 8)
		s.Breaker = pick(r.random, executor.Breaker{}, executor.Breaker{FailureRate: 0.5, Minimum: 4, Wait: brief, MaxWait: 4 * brief})
	}
	if r.flood {
		s.QueueCapacity, s.TaskTimeout, s.QueueTimeout, s.Growth = max(s.QueueCapacity, 300), 0, 0, min(s.Growth, executor.Eager)
	}
	if s.Policy == executor.DiscardOldest && s.QueueCapacity == 0 { // which is invalid
		s.Policy = executor.CallerRuns
	}
	return s
}

func (r *stressRound) plan(task *stressTask, submitter, number int) {
	task.submitter, task.number = submitter, number
	if r.fancy == 0 || r.random.IntN(100) >= r.fancy {
		return
	}
	task.use = stressUse(r.random.IntN(int(stressUses)))
	task.yields = r.random.IntN(4) == 0
	task.priority = r.random.IntN(3)
	if len(r.keys) > 0 && r.random.IntN(2) == 0 {
		task.key = &r.keys[r.random.IntN(len(r.keys))]
	}
	task.delayed = r.waits && r.random.IntN(10) == 0
	task.snoozes = r.waits && r.random.IntN(10) == 0
	switch chance := r.random.IntN(100); {
	case chance == 0:
		task.ending = panics
	case chance == 1:
		task.ending = exits
	case chance < 10:
		task.ending = returnsError
	case chance < 20 && r.nested:
		task.child = &stressTask{use: pick(r.random, submitAndJoin, submitInGroup), flakyAttempts: r.random.IntN(2)}
	case chance < 35:
		task.flakyAttempts = 1 + r.random.IntN(2)
	}
}
