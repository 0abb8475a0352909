package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// Pool runs tasks on a bounded set of workers. Make one with [New]. It is safe
// for concurrent use.
type Pool struct {
	// These never change.
	name       string
	hooks      hooks
	log        *poolLog
	epoch      time.Time
	ctx        context.Context // parent of task contexts; it holds no values
	cancel     context.CancelCauseFunc
	stopping   chan struct{}
	terminated latch

	// A pool has two locks: mu, then gate.mu. Nearly everything happens under
	// both, between lock and unlock, and "Locked" in a name means both unless
	// its comment says otherwise. unlock settles the pool, so that whenever the
	// locks are free:
	//
	//  1. No worker is idle while a queued task could run. Tasks are handed to
	//     workers, which never search, so there is no wake-up to miss.
	//  2. While a queued task could run, there are at least max(Core, 1) workers.
	//  3. No blocked submitter could be admitted.
	//  4. The alarm is set no later than the next deadline.
	//
	// Two shortcuts take one lock each, so that submitters and workers of a busy
	// pool do not meet. Neither can break a rule above:
	//
	//   - A submitter spends gate.credit to append to the queue. There is credit
	//     only while every worker is busy and the queue has room.
	//   - A worker swaps its finished task for a queued one under mu. That only
	//     makes room, and is barred while someone waits for room.
	//
	// No code of the user's runs under either lock.
	_    cacheLine
	gate gate
	_    cacheLine

	mu       sync.Mutex
	settings Settings
	state    State
	queue    queue
	counts   counts
	timing   timing

	workers   list.List[worker] // all of them; each is idle or has a task
	idle      list.List[worker] // longest idle first
	callers   list.List[runner] // tasks running on their callers
	blocked   list.List[blockedSubmitter]
	keyWaits  int // blocked submitters that run their own task once its key is free
	reporting int // dropped tasks whose handlers have not returned
	started   int // workers ever started; the last one's number
	largest   int

	swapAllowed bool // whether workers may take their shortcut
	alarm       alarm
	drain       drainWatch
	onUnlock    deferred
}

// cacheLine keeps what submitters write apart from what workers write.
type cacheLine [64]byte

// gate is the submitters' side of a pool.
type gate struct {
	mu       sync.Mutex
	credit   int // tasks that admission would certainly queue
	accepted uint64
	timed    bool
	tail     fifoTail
}

// New returns a pool without workers: they start with the first tasks, or with
// [Pool.Prestart].
func New(settings Settings, options ...Option) (*Pool, error) {
	if err := settings.validate(); err != nil {
		return nil, err
	}
	p := &Pool{
		name:     settings.Name,
		epoch:    time.Now(),
		stopping: make(chan struct{}),
		settings: settings.withDefaults(),
	}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&p.hooks)
		}
	}
	if p.hooks.fault != nil {
		return nil, fmt.Errorf("pool %q: %w", p.name, p.hooks.fault)
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.terminated.init()
	p.log = newPoolLog(p)
	p.queue.init(settings.Order, &p.gate.tail)
	p.retimeLocked() // nobody else has p yet
	return p, nil
}

// Settings returns the settings in force, with defaults filled in.
func (p *Pool) Settings() Settings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settings
}

// Prestart starts the core workers that are not running yet. It does nothing
// after a shutdown.
func (p *Pool) Prestart() {
	p.lock()
	defer p.unlock()
	for p.state == Running && p.workers.Len() < p.settings.Core {
		p.restLocked(p.hireLocked())
	}
}

// Reconfigure replaces the settings, all at once or, on an error, not at all.
// Name and Order cannot change. No task is dropped or interrupted to fit:
//
//   - Raising Core starts workers for queued tasks only; raising Max starts
//     them only for blocked submitters.
//   - Lowering Core leaves idle workers to KeepAlive; lowering Max retires the
//     extra workers as soon as each is free.
//   - A queue above its new capacity takes no more until it has shrunk.
//   - QueueTimeout applies to the tasks already queued, TaskTimeout to those
//     yet to start, ThreadNamePrefix to new workers, and Policy to new submissions.
func (p *Pool) Reconfigure(settings Settings) error {
	settings = settings.withDefaults()
	faults := []error{settings.validate()}

	p.lock()
	defer p.unlock()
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

	p.settings = settings
	p.retimeLocked()
	if old.QueueTimeout == 0 {
		p.alarm.queueTimedSince = p.now()
	}
	if settings.Core < old.Core || settings.AllowCoreTimeout && !old.AllowCoreTimeout {
		// Workers that were safe until now get a whole KeepAlive, as in the JDK.
		now := p.now()
		for w := range p.idle.All {
			w.idleSince = now
		}
	}
	return nil
}
