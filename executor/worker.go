package executor

import (
	"context"
	"runtime"
	"runtime/pprof"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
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
	inWorkers, inIdle list.Link[worker]
	idleSince         instant

	// The worker's own; see lockForNextJob.
	patience        int
	succeededBefore uint64
	hasCompany      bool // whether another goroutine can run at the same time

	nextToWake *worker // belongs to whoever is about to wake the worker
}

func (w *worker) start() {
	labels := pprof.WithLabels(context.Background(), pprof.Labels("pool", w.pool.name, "worker", w.worker))
	w.setInfo(runnerInfo{pool: w.pool, worker: w.worker, labels: labels})
	w.hasCompany = min(runtime.GOMAXPROCS(0), runtime.NumCPU()) > 1
	w.work(w.awaitJob)
}

// work runs jobs until the worker retires. It calls getFirstJob to get the first one.
func (w *worker) work(getFirstJob func() bool) {
	w.goroutine.Store(inspect.Goroutine())
	w.wearLabels()
	retired := false
	defer func() {
		if !retired { // a task called runtime.Goexit, so the worker goes on in a new goroutine
			go w.work(w.nextJob)
		}
	}()
	callstack.MarkTask(func() {
		for working := getFirstJob(); working; working = w.nextJob() {
			w.run()
			w.wearLabels() // the task may have changed them
		}
	})
	retired = true
}

func (w *worker) wearLabels() { pprof.SetGoroutineLabels(w.info.labels) }

// nextJob finishes the worker's job and gets it another. It returns false if the
// worker has retired instead.
func (w *worker) nextJob() bool {
	p := w.pool
	w.lockForNextJob()
	if w.swap() {
		p.mu.Unlock()
		return true
	}
	p.lockGate()
	if w.swap() { // the submitters had added more
		p.unlock()
		return true
	}
	p.crew.restLocked(w)
	w.finishLocked()
	p.sched.scheduleLocked()
	if p.sched.toWake != w {
		p.sched.unlockAndAct()
		return w.awaitJob()
	}
	p.sched.toWake, w.nextToWake = w.nextToWake, nil // it is awake already
	p.sched.unlockAndAct()
	return w.job.Task != nil
}

func (w *worker) awaitJob() bool {
	w.latest = nil // an idle worker keeps no request alive
	<-w.wake
	return w.job.Task != nil
}
