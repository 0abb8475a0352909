package executor

import (
	"context"
	"runtime/pprof"
	"strconv"
	"sync"

	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// worker is a goroutine that runs the pool's tasks.
type worker struct {
	runner
	// wake gets one signal for each time that the worker leaves the idle list:
	// either it has been given a job, or it has been retired.
	wake chan struct{}

	// Guarded by Pool.mu.
	inPool, inIdle list.Link[worker]
	idleSince      instant

	nextToWake *worker // belongs to whoever is about to wake the worker
}

// hireLocked adds a worker. The caller must rest it or give it a job.
func (p *Pool) hireLocked() *worker {
	p.started++
	w := &worker{wake: make(chan struct{}, 1)}
	w.pool, w.worker = p, p.settings.ThreadNamePrefix+strconv.Itoa(p.started)
	p.workers.PushBack(&w.inPool, w)
	p.largest = max(p.largest, p.workers.Len())
	go w.start()
	return w
}

// handOffLocked gives j to a new worker or to an idle one. The most recently
// idle gets it, so that surplus workers reach their KeepAlive.
func (p *Pool) handOffLocked(j job, hire bool) {
	var w *worker
	if hire {
		w = p.hireLocked()
	} else {
		w = p.idle.Back()
		p.idle.Remove(&w.inIdle)
	}
	w.job = j
	p.beginLocked(&w.runner, p.nowIfTimedLocked())
	p.wakeLocked(w)
}

func (p *Pool) restLocked(w *worker) {
	p.idle.PushBack(&w.inIdle, w)
	// A worker that cannot time out needs no clock. Only Reconfigure can change
	// that while it is idle, because an idle worker leaves no cause to hire
	// beyond core.
	if p.workersMayTimeOutLocked() {
		w.idleSince = p.now()
	}
}

func (p *Pool) workersMayTimeOutLocked() bool {
	return p.settings.AllowCoreTimeout || p.workers.Len() > p.settings.Core
}

func (p *Pool) retireIdleLocked() {
	for p.idle.Len() > 0 {
		if p.state == Running && p.workers.Len() <= p.settings.Max {
			if due := p.retirementLocked(); due == never || due > p.now() {
				return
			}
		}
		w := p.idle.Front()
		p.idle.Remove(&w.inIdle)
		p.workers.Remove(&w.inPool)
		p.wakeLocked(w)
	}
}

// retirementLocked returns when the longest idle worker's KeepAlive ends.
func (p *Pool) retirementLocked() instant {
	lastAndNeeded := p.workers.Len() == 1 && p.queue.len() > 0
	if p.idle.Len() == 0 || !p.workersMayTimeOutLocked() || lastAndNeeded {
		return never
	}
	return p.idle.Front().idleSince.add(p.settings.KeepAlive)
}

func (p *Pool) wakeLocked(w *worker) {
	w.nextToWake, p.onUnlock.wake = p.onUnlock.wake, w
}

func wakeAll(w *worker) {
	for w != nil {
		next := w.nextToWake
		w.nextToWake = nil
		w.wake <- struct{}{}
		w = next
	}
}

func (w *worker) start() {
	labels := pprof.WithLabels(context.Background(), pprof.Labels("pool", w.pool.name, "worker", w.worker))
	w.setHost(host{pool: w.pool, worker: w.worker, labels: labels})
	w.work(w.awaitJob)
}

// work runs jobs until the worker retires. first gets it the first one.
func (w *worker) work(first func() bool) {
	w.goroutine.Store(inspect.Goroutine())
	w.wearLabels()
	retired := false
	defer func() {
		if !retired { // runtime.Goexit: the worker goes on in a new goroutine
			go w.work(w.nextJob)
		}
	}()
	for working := first(); working; working = w.nextJob() {
		w.run()
		w.wearLabels() // the task may have changed them
	}
	retired = true
}

func (w *worker) wearLabels() { pprof.SetGoroutineLabels(w.host.labels) }

// nextJob finishes the worker's job and gets it another, or reports that it has retired.
func (w *worker) nextJob() bool {
	p := w.pool
	lockPatiently(&p.mu)
	now := p.nowIfTimedLocked()
	if p.swapAllowed && p.queue.runnable() { // the workers' shortcut
		p.finishLocked(&w.runner, now)
		p.queue.popInto(&w.job)
		p.beginLocked(&w.runner, now)
		p.mu.Unlock()
		return true
	}

	p.lockGate()
	p.finishLocked(&w.runner, now)
	p.reportDropsAside(p.expireLocked())
	switch {
	case p.workers.Len() > p.settings.Max:
		p.workers.Remove(&w.inPool)
		p.unlock()
		return false
	case p.queue.runnable():
		p.queue.popInto(&w.job)
		p.beginLocked(&w.runner, now)
		p.unlock()
		return true
	default:
		p.restLocked(w)
		p.unlock()
		return w.awaitJob()
	}
}

// lockPatiently stands back from a held lock for a few microseconds before it
// queues for it. Workers with tiny tasks then take several turns in a row,
// instead of passing the queue between their caches for each task.
func lockPatiently(mu *sync.Mutex) {
	const tries, pause = 4, 3000
	for range tries {
		if mu.TryLock() {
			return
		}
		for range pause { // spins, since a yield could cost a busy process milliseconds.
		}
	}
	mu.Lock()
}

func (w *worker) awaitJob() bool {
	w.latest = nil // an idle worker keeps no request alive
	<-w.wake
	return w.job.task != nil
}
