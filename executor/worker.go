package executor

import (
	"context"
	"runtime"
	"runtime/pprof"
	"strconv"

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
	if w.takeFast() {
		p.mu.Unlock()
		return true
	}
	p.lockPutSide()
	if w.takeFast() { // the submitters had added more
		p.unlock()
		return true
	}
	p.workers.idleLocked(w)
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

// takeFast is the workers' fast path, for a holder of Pool.mu. It exchanges a job that
// has ended for the next one, unless either needs the scheduler, and reports whether it did.
//
// Passing a key on makes at most one job ready. If no other was, the worker takes that one.
// If another was, no worker is to be had. So the scheduler would start nothing more.
func (w *worker) takeFast() bool {
	p := w.pool
	if !p.sched.fastTakeAllowed || w.job.Extras.needsScheduler() || w.outcome.runsAgain() {
		return false
	}
	if x := w.job.Extras; x.hasKey() {
		x.runner = nil
		p.queue.ReleaseKey(x.entry)
	}
	if entry, found := p.queue.Peek(); !found || entry != nil && entry.Job.Extras.needsScheduler() {
		return false
	}
	var now instant
	if p.counters.timed.Load() {
		now = p.now()
	}
	p.counters.attemptEnded(&w.runner, now)
	w.forgetJob()
	p.queue.PopInto(&w.job)
	if x := w.job.Extras; x.hasKey() {
		x.runner = &w.runner
	}
	w.begin(now)
	return true
}

// lockForNextJob takes Pool.mu. A worker whose tasks are tiny first stands back from
// a held lock for a few microseconds. Workers then take several turns in a row instead
// of passing the queue between their caches for each task, which halves the cost of an
// empty task. With longer tasks, or on one core, that would only waste time.
func (w *worker) lockForNextJob() {
	const tries, pause, memory = 4, 3000, 8
	p, locked := w.pool, false
	for try := 0; w.patience > 0 && try < tries; try++ {
		if locked = p.mu.TryLock(); locked {
			break
		}
		for range pause { // spins, since a yield could cost a busy process milliseconds
		}
	}
	if !locked {
		p.mu.Lock()
	}
	// Its tasks count as tiny for a while if no other task succeeded during its last one.
	if p.counters.succeeded <= w.succeededBefore+1 && w.hasCompany {
		w.patience = memory
	} else if w.patience > 0 {
		w.patience--
	}
	w.succeededBefore = p.counters.succeeded
}

// workerSet is the goroutines that run a pool's tasks.
type workerSet struct {
	pool    *Pool
	all     list.List[worker] // each is idle or has a task
	idle    list.List[worker] // longest idle first
	callers list.List[runner] // tasks running on their callers
	// strays counts the callers that Get started in its worker's place, and then left.
	strays  int
	started int // workers ever started; the last one's number
	largest int
}

func (ws *workerSet) busy() int { return ws.all.Len() - ws.idle.Len() }

func (ws *workerSet) active() int { return ws.busy() + ws.callers.Len() }

// leaveLocked is for a Get that has started those runners, and returns. Its worker goes
// on, so each one that is still running takes up a worker's place.
func (ws *workerSet) leaveLocked(started []*runner) {
	for _, r := range started {
		if r.inCallers.Listed() {
			r.stray = true
			ws.strays++
		}
	}
}

// running yields the runners that have a job.
func (ws *workerSet) running(yield func(*runner) bool) {
	for w := range ws.all.All {
		if !w.inIdle.Listed() && !yield(&w.runner) {
			return
		}
	}
	ws.callers.All(yield)
}

// includes reports whether the goroutine is known to run one of the pool's tasks.
func (ws *workerSet) includes(goroutine uint64) bool {
	return goroutine != 0 && ws.runnerOn(goroutine) != nil
}

// runnerOn returns a runner that has a job on that goroutine, or nil. It needs Pool.mu.
func (ws *workerSet) runnerOn(goroutine uint64) *runner {
	for r := range ws.running {
		if r.goroutine.Load() == goroutine {
			return r
		}
	}
	return nil
}

// runnerLocked returns a runner at that venue. The caller must give it a job.
func (ws *workerSet) runnerLocked(where venue) *runner {
	var w *worker
	switch where {
	case onCaller:
		r := &runner{pool: ws.pool}
		ws.callers.PushBack(&r.inCallers, r)
		return r
	case onNewWorker:
		w = ws.addLocked()
	default:
		// The most recently idle one is taken, so that surplus workers reach their KeepAlive.
		w = ws.idle.Back()
		ws.idle.Remove(&w.inIdle)
	}
	ws.wakeLocked(w)
	return &w.runner
}

// addLocked starts a worker. The caller must make it idle or give it a job.
func (ws *workerSet) addLocked() *worker {
	ws.started++
	w := &worker{wake: make(chan struct{}, 1)}
	w.pool, w.worker = ws.pool, ws.pool.settings.ThreadNamePrefix+strconv.Itoa(ws.started)
	ws.all.PushBack(&w.inWorkers, w)
	ws.largest = max(ws.largest, ws.all.Len())
	go w.start()
	return w
}

func (ws *workerSet) idleLocked(w *worker) {
	ws.idle.PushBack(&w.inIdle, w)
	// A worker that cannot time out needs no clock. Only Reconfigure can change
	// that while it is idle, because no worker is started beyond Core meanwhile.
	if ws.mayTimeOutLocked() {
		w.idleSince = ws.pool.nowLocked()
	}
}

func (ws *workerSet) mayTimeOutLocked() bool {
	return ws.pool.settings.AllowCoreTimeout || ws.all.Len() > ws.pool.settings.Core
}

func (ws *workerSet) retireIdleLocked() {
	for p := ws.pool; ws.idle.Len() > 0; {
		if p.state == Running && ws.all.Len() <= p.limitLocked() {
			if due := ws.retirementLocked(); due == never || due > p.nowLocked() {
				return
			}
		}
		w := ws.idle.Front()
		ws.idle.Remove(&w.inIdle)
		ws.all.Remove(&w.inWorkers)
		ws.wakeLocked(w)
	}
}

// retirementLocked returns when the longest idle worker's KeepAlive ends.
func (ws *workerSet) retirementLocked() instant {
	p := ws.pool
	if ws.idle.Len() == 0 || !ws.mayTimeOutLocked() {
		return never
	}
	if ws.all.Len() == 1 && p.queue.Len() > p.queue.Delayed() {
		return never // the last one stays while a task that is due waits
	}
	return ws.idle.Front().idleSince.Add(p.settings.KeepAlive)
}

func (ws *workerSet) wakeLocked(w *worker) {
	w.nextToWake, ws.pool.sched.toWake = ws.pool.sched.toWake, w
}

func wakeAll(w *worker) {
	for w != nil {
		next := w.nextToWake
		w.nextToWake = nil
		w.wake <- struct{}{}
		w = next
	}
}
