package executor

import (
	"strconv"

	"github.com/poolhouse/poolhouse/executor/internal/list"
)

// crew is the goroutines that run a pool's tasks.
type crew struct {
	pool    *Pool
	workers list.List[worker] // each is idle or has a task
	idle    list.List[worker] // longest idle first
	callers list.List[runner] // tasks running on their callers
	hired   int               // workers ever started; the last one's number
	largest int
}

func (c *crew) busyWorkers() int { return c.workers.Len() - c.idle.Len() }

func (c *crew) active() int { return c.busyWorkers() + c.callers.Len() }

// running yields the runners that have a job.
func (c *crew) running(yield func(*runner) bool) {
	for w := range c.workers.All {
		if !w.inIdle.Listed() && !yield(&w.runner) {
			return
		}
	}
	c.callers.All(yield)
}

// includes reports whether the goroutine is known to run one of the pool's tasks.
func (c *crew) includes(goroutine uint64) bool {
	if goroutine == 0 {
		return false
	}
	for r := range c.running {
		if r.goroutine.Load() == goroutine {
			return true
		}
	}
	return false
}

// runnerLocked returns a runner at that venue. The caller must give it a job.
func (c *crew) runnerLocked(where venue) *runner {
	var w *worker
	switch where {
	case onCaller:
		r := &runner{pool: c.pool}
		c.callers.PushBack(&r.inCallers, r)
		return r
	case onNewWorker:
		w = c.hireLocked()
	default:
		// The most recently idle one is taken, so that surplus workers reach their KeepAlive.
		w = c.idle.Back()
		c.idle.Remove(&w.inIdle)
	}
	c.wakeLocked(w)
	return &w.runner
}

// hireLocked adds a worker. The caller must rest it or give it a job.
func (c *crew) hireLocked() *worker {
	c.hired++
	w := &worker{wake: make(chan struct{}, 1)}
	w.pool, w.worker = c.pool, c.pool.settings.ThreadNamePrefix+strconv.Itoa(c.hired)
	c.workers.PushBack(&w.inWorkers, w)
	c.largest = max(c.largest, c.workers.Len())
	go w.start()
	return w
}

func (c *crew) restLocked(w *worker) {
	c.idle.PushBack(&w.inIdle, w)
	// A worker that cannot time out needs no clock. Only Reconfigure can change
	// that while it is idle, because no worker is hired beyond Core meanwhile.
	if c.mayTimeOutLocked() {
		w.idleSince = c.pool.nowLocked()
	}
}

func (c *crew) mayTimeOutLocked() bool {
	return c.pool.settings.AllowCoreTimeout || c.workers.Len() > c.pool.settings.Core
}

func (c *crew) retireIdleLocked() {
	for p := c.pool; c.idle.Len() > 0; {
		if p.state == Running && c.workers.Len() <= p.settings.Max {
			if due := c.retirementLocked(); due == never || due > p.nowLocked() {
				return
			}
		}
		w := c.idle.Front()
		c.idle.Remove(&w.inIdle)
		c.workers.Remove(&w.inWorkers)
		c.wakeLocked(w)
	}
}

// retirementLocked returns when the longest idle worker's KeepAlive ends.
func (c *crew) retirementLocked() instant {
	p := c.pool
	if c.idle.Len() == 0 || !c.mayTimeOutLocked() {
		return never
	}
	if c.workers.Len() == 1 && p.queue.Len() > p.queue.Delayed() {
		return never // the last one stays while a task that is due waits
	}
	return c.idle.Front().idleSince.Add(p.settings.KeepAlive)
}

func (c *crew) wakeLocked(w *worker) {
	w.nextToWake, c.pool.sched.toWake = c.pool.sched.toWake, w
}

func wakeAll(w *worker) {
	for w != nil {
		next := w.nextToWake
		w.nextToWake = nil
		w.wake <- struct{}{}
		w = next
	}
}
