package registry

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
)

// drainLog writes a drain's lines in order but on other goroutines, so that a
// logger that stalls cannot make the drain miss its deadline.
type drainLog struct {
	logger  *zap.Logger
	written chan struct{} // closed when the latest line is out; nil before the first
}

func (l *drainLog) write(level zapcore.Level, message string, fields ...zap.Field) {
	l.enqueue(func() { l.logger.Log(level, message, fields...) })
}

func (l *drainLog) workLost(pools, lost []string) {
	l.write(zap.ErrorLevel, ErrWorkLost.Error(), zap.Strings("pools", pools), zap.Strings("lost", lost))
}

func (l *drainLog) enqueue(write func()) {
	previous, written := l.written, make(chan struct{})
	l.written = written
	go func() {
		defer close(written)
		if previous != nil {
			<-previous
		}
		survive(write)
	}()
}

// logStart records what is at stake, in case the process is killed before the end.
func (d *drain) logStart() {
	d.log.write(zap.InfoLevel, "drain started", zap.Duration("budget", d.deadline.Sub(d.began)), zap.Strings("busy", workOf(d.targets)))
	for _, t := range d.targets {
		if inside.Of(t.pool).IsPaused() { // even if it is empty, since other pools' tasks may submit to it
			d.log.write(zap.WarnLevel, "pool is paused, and the drain does not resume it; tasks queued there will not run unless it is resumed in time",
				zap.String("pool", t.name))
		}
	}
}

// workOf describes the pools that have tasks.
func workOf(targets []*target) (busy []string) {
	for _, t := range targets {
		if stats := t.pool.Stats(); stats.Queued+stats.Active > 0 {
			busy = append(busy, countsOf(t.name, stats))
		}
	}
	return busy
}

func countsOf(pool string, stats executor.Stats) string {
	counts := fmt.Sprintf("pool %q: %d running, %d queued", pool, stats.Active, stats.Queued)
	if stats.Delayed > 0 {
		counts += fmt.Sprintf(" (%d of them not yet due)", stats.Delayed)
	}
	if stats.Paused {
		counts += ", paused"
	}
	if stats.BreakerOpen {
		counts += ", breaker open"
	}
	return counts
}

func (d *drain) logIntendedStop(t *target) {
	lost := t.intendedLoss
	if isNothing(lost) {
		return
	}
	fields := []zap.Field{zap.String("pool", t.name), zap.Int("dropped", lost.Dropped), zap.Int("cancelled", len(lost.Cancelled))}
	if lost.Retries > 0 {
		fields = append(fields, zap.Int("retries", lost.Retries))
	}
	d.log.write(zap.WarnLevel, "pool stopped without finishing, as waitForTasksToCompleteOnShutdown is false", fields...)
}

// logCut warns, once for the registry, that ctx's deadline has shortened the budget.
// Only a drain with work to wait for calls it. Harmless cuts are common, because
// fx undoes a failed start under the start's deadline. They are usual once stop hooks
// have waited, so then it warns only when the time is up.
func (d *drain) logCut() {
	r := d.registry
	if d.cutFrom == 0 || r.shutdown.hooks.Begun.Load() > 0 && !d.hasPassed(d.deadline) {
		return
	}
	r.mu.Lock()
	logged := r.shutdown.cutLogged
	r.shutdown.cutLogged = true
	r.mu.Unlock()
	if logged {
		return
	}
	d.log.write(zap.WarnLevel, "the stop deadline cuts awaitTermination short; make the earlier stop hooks quicker, "+
		"or allow more time (under fx, lifecycle.Run and lifecycle.StopTimeout allow as much as gracePeriod lets them)",
		zap.Duration("awaitTermination", d.cutFrom), zap.Duration("budget", d.deadline.Sub(d.budgetBegan)))
}

// The user's logger may stall or panic, and that must not cost the drain its
// deadline or its work. So whatever may log runs on another goroutine, and the
// drain waits for it between these two lengths of time.
const (
	shortestLoggerWait = 100 * time.Millisecond
	longestLoggerWait  = 5 * time.Second
)

// aside makes each call on a goroutine of its own. The channel closes when all have returned.
func aside(calls ...func()) <-chan struct{} {
	var running sync.WaitGroup
	for _, call := range calls {
		running.Go(func() { survive(call) })
	}
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()
	return done
}

// survive ignores a panic, since a broken logger leaves nowhere to report it.
func survive(call func()) {
	defer func() { _ = recover() }()
	call()
}

// awaitLogger waits for half of the time that the drain has left. It waits briefly
// even if there is none, because the process may exit as soon as the drain returns.
func (d *drain) awaitLogger(done <-chan struct{}) {
	wait := min(d.limit.halfLeft(time.Now(), longestLoggerWait), longestLoggerWait)
	select {
	case <-done:
		return
	case <-time.After(wait - shortestLoggerWait):
	case <-d.ctx.Done():
	}
	awaitBriefly(done)
}

func awaitBriefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(shortestLoggerWait):
	}
}
