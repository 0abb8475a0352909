package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/adaptive"
	"github.com/poolhouse/poolhouse/executor/internal/breaker"
	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/executor/internal/queue"
	"github.com/poolhouse/poolhouse/internal/inside"
)

// Pool runs tasks on a bounded set of workers. Make one with [New]. It is safe
// for concurrent use.
type Pool struct {
	// These never change.
	door
	name  string
	order Order
	hooks hooks
	log   *poolLog
	epoch time.Time // when the pool was made; its clock counts from here
	life  life

	stopHooks         atomic.Pointer[stopHooks]
	defaultMaxBackoff atomic.Int64 // see poolInside.SetDefaultMaxBackoff

	// A pool has two locks, mu and then put.mu. A function whose name ends in
	// Locked needs both. The fast paths putFast and takeFast take one each: see
	// allowFastPathsLocked. No code of the user's runs under either lock.
	_   cacheLine
	put putSide
	_   cacheLine

	mu         sync.Mutex
	settings   *Settings // replaced, never changed, so that a runner may keep it
	state      State
	queue      queue.Queue[extras]
	counters   counters
	workers    workerSet
	holds      holds
	rate       rateLimiter
	limiter    *adaptive.Limiter // nil unless the growth is Adaptive
	breaker    *breaker.Breaker  // nil unless it is on
	breakerErr error             // the last that it has counted
	admission  admission
	stuck      stuckWatch
	deadlocks  deadlockWatch
	joinSets   list.List[joinSet] // those that a hold or the rate limit keeps from running their tasks
	watches    contextWatches
	reporter   reporter
	drain      drainWatch
	source     source
	sched      scheduler
}

// cacheLine keeps what submitters write apart from what workers write.
type cacheLine [64]byte

// New returns a pool without workers: they start with the first tasks, or with
// [Pool.Prestart].
func New(settings Settings, options ...Option) (*Pool, error) {
	if err := settings.validate(); err != nil {
		return nil, err
	}
	settings = settings.withDefaults()
	p := &Pool{name: settings.Name, order: settings.Order, epoch: time.Now(), settings: &settings}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&p.hooks)
		}
	}
	if p.hooks.fault != nil {
		return nil, fmt.Errorf("pool %q: %w", p.name, p.hooks.fault)
	}
	p.life.ctx, p.life.cancel = context.WithCancelCause(context.Background())
	p.life.stopping, p.life.terminated = make(chan struct{}), make(chan struct{})
	p.door = inside.NewDoor(poolInside{p})
	p.log = newPoolLog(p.name, p.hooks.logger, p.stuck.logStuck)
	p.hooks.pool, p.counters.pool, p.workers.pool, p.admission.pool = p, p, p, p
	p.stuck.pool, p.reporter.pool, p.drain.pool, p.sched.pool, p.source.pool = p, p, p, p, p
	p.queue.Init(queue.Order(settings.Order), &p.put.tail, tellJoinSet, leftQueueLocked)
	p.put.fifo, p.put.timed = settings.Order == FIFO, settings.QueueTimeout > 0
	p.queue.SetMaxPerKey(settings.MaxPerKey)
	p.rate.setRate(settings.RateLimit, 0)
	p.configureControlLocked()
	return p, nil
}

// Settings returns the settings in force, with defaults filled in.
func (p *Pool) Settings() Settings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *p.settings
}

// Prestart starts the core workers that are not running yet. It does nothing
// after a shutdown.
func (p *Pool) Prestart() {
	p.lock()
	defer p.scheduleAndUnlock()
	for p.state == Running && p.workers.all.Len() < p.settings.Core {
		p.workers.idleLocked(p.workers.addLocked())
	}
}

// Pause keeps attempts from starting, on workers and on callers, until [Pool.Resume].
// Running tasks go on, and the pool accepts tasks until its queue is full. A
// shutdown does not resume the pool.
func (p *Pool) Pause() { p.setHold(paused, true) }

// Resume undoes [Pool.Pause], however often that was called. It also works after
// [Pool.Shutdown].
func (p *Pool) Resume() { p.setHold(paused, false) }

// Reconfigure replaces the settings, all at once or, on an error, not at all.
// Name and Order cannot change. No task is dropped or interrupted to fit:
//
//   - Raising Core starts workers for queued tasks only. Raising Max starts them
//     for blocked submitters and, under [Eager], for queued tasks.
//   - Lowering Core leaves idle workers to KeepAlive. Lowering Max retires the
//     extra workers as soon as each is free.
//   - An [Adaptive] limit keeps what it has learnt, within the new Core and Max. An open
//     Breaker stays open, unless it is turned off.
//   - A queue above its new capacity takes no more until it has shrunk.
//   - QueueTimeout, RateLimit and MaxPerKey apply to the tasks already queued. If there
//     was no QueueTimeout, it counts for them from now. TaskTimeout and Retry apply to attempts
//     yet to start, ThreadNamePrefix to new workers, and Policy to new submissions.
func (p *Pool) Reconfigure(settings Settings) error {
	p.lock()
	defer p.scheduleAndUnlock()
	return p.reconfigureLocked(settings.withDefaults())
}

func (p *Pool) reconfigureLocked(settings Settings) error {
	faults := []error{settings.validate()}
	old := p.settings
	if settings.Name != old.Name {
		faults = append(faults, fmt.Errorf("pool %q: the name cannot change to %q", p.name, settings.Name))
	}
	if settings.Order != old.Order {
		faults = append(faults, fmt.Errorf("pool %q: the order cannot change from %v to %v", p.name, old.Order, settings.Order))
	}
	if err := errors.Join(faults...); err != nil {
		return err
	}

	p.settings = &settings
	now := p.nowLocked()
	p.counters.retimeLocked()
	p.configureControlLocked()
	if old.QueueTimeout == 0 {
		p.sched.queueTimeoutSince = now
	}
	if settings.RateLimit != old.RateLimit {
		p.rate.setRate(settings.RateLimit, now)
	}
	if settings.QueueCapacityPerKey != old.QueueCapacityPerKey || settings.MaxPerKey != old.MaxPerKey {
		p.queue.SetMaxPerKey(settings.MaxPerKey)
		p.admission.waiters.allKeysChanged()
	}
	if settings.Core < old.Core || settings.AllowCoreTimeout && !old.AllowCoreTimeout {
		// Workers that were safe until now get a whole KeepAlive, as in the JDK.
		for w := range p.workers.idle.All {
			w.idleSince = now
		}
	}
	return nil
}

func (p *Pool) lock() {
	p.mu.Lock()
	p.lockPutSide()
}

// lockPutSide takes the second lock, for a holder of the first.
func (p *Pool) lockPutSide() {
	p.put.mu.Lock()
	p.queue.CatchUp()
}

// unlock is for a holder of the locks that has left the scheduler nothing to do.
func (p *Pool) unlock() {
	p.sched.now = 0
	p.put.mu.Unlock()
	p.mu.Unlock()
}

// instant is a monotonic time. It counts from just before the pool was made, so
// that 0 can mean "not taken".
type instant = queue.Time

const never = queue.Never

func (p *Pool) now() instant { return instant(time.Since(p.epoch)) + 1 }

// nowLocked reads the clock at most once while the locks are held, so that all
// the decisions made under them agree about the time.
func (p *Pool) nowLocked() instant {
	if p.sched.now == 0 {
		p.sched.now = p.now()
	}
	return p.sched.now
}

// instantOf takes a time before the pool was made for the pool's first instant.
func (p *Pool) instantOf(t time.Time) instant { return instant(1).Add(max(t.Sub(p.epoch), 0)) }

func (p *Pool) timeOf(i instant) time.Time { return p.epoch.Add(i.Sub(1)) }
