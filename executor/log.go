package executor

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/throttle"
)

// poolLog writes a pool's log lines. Those that come in floods are throttled. A line
// about a task is logged with a context that has the values of the task's submitter.
type poolLog struct {
	pool    string
	logger  *slog.Logger // nil for the default one
	refused *throttle.Throttle[logEvent]
	stuck   *throttle.Throttle[stuckTask]
	// A task that was cancelled or stopped has no entry: someone asked for that.
	dropped       map[inspect.DropReason]*throttle.Throttle[logEvent]
	warnedOfChain atomic.Bool
}

type logEvent struct {
	values context.Context
	err    error
}

func newPoolLog(pool string, logger *slog.Logger, logStuck func(int, stuckTask)) *poolLog {
	l := &poolLog{pool: pool, logger: logger, dropped: map[inspect.DropReason]*throttle.Throttle[logEvent]{}}
	l.refused = throttle.New(func(count int, latest logEvent) {
		l.warn(latest.values, "pool is refusing tasks", slog.Int("count", count), slog.Any("error", latest.err))
	})
	l.stuck = throttle.New(logStuck)
	for _, reason := range []inspect.DropReason{inspect.Discarded, inspect.Evicted, inspect.QueueTimeout} {
		l.dropped[reason] = throttle.New(func(count int, latest logEvent) {
			l.warn(latest.values, "pool is dropping tasks", slog.Int("count", count), slog.String("reason", reason.String()), slog.Any("error", latest.err))
		})
	}
	return l
}

func (l *poolLog) drop(values context.Context, reason inspect.DropReason, err error) {
	if dropped := l.dropped[reason]; dropped != nil {
		dropped.Add(1, logEvent{values, err})
	}
}

func (l *poolLog) close() {
	l.refused.Close()
	l.stuck.Close()
	for _, dropped := range l.dropped {
		dropped.Close()
	}
}

// closeIfNothingIsHeld is close for when that would write no line. It reports whether it could.
func (l *poolLog) closeIfNothingIsHeld() bool {
	closed := l.refused.CloseIfEmpty() && l.stuck.CloseIfEmpty()
	for _, dropped := range l.dropped {
		closed = closed && dropped.CloseIfEmpty()
	}
	return closed
}

func (l *poolLog) failure(ctx *taskContext, task TaskInfo, err, cancelled error) {
	message, attrs := "task failed", taskAttrs(ctx.runner.worker, task.Name, task.Key)
	if current := ctx.OwnCurrent(); current != nil && ctx.extras.stored() {
		id, _ := current.Identify()
		message, attrs = inside.FailedForGood, append(attrs, slog.Int64("id", id))
	}
	if ctx.number > 1 {
		attrs = append(attrs, slog.Int("attempts", int(ctx.number)))
	}
	if cancelled != nil { // the error itself often says only "context canceled"
		attrs = append(attrs, slog.Any("cancelled", cancelled))
	}
	l.write(ctx, slog.LevelError, message, append(attrs, errorAttrs(err)...))
}

func (l *poolLog) endedByHook(ctx *taskContext, task TaskInfo, err error) {
	l.write(ctx, slog.LevelInfo, "task was ended by a stop hook", append(taskAttrs(ctx.runner.worker, task.Name, task.Key), errorAttrs(err)...))
}

func (l *poolLog) handedBack(ctx *taskContext, task TaskInfo, err error) {
	l.write(ctx, slog.LevelWarn, "stored task goes back to the store, as a stop hook went ahead of it and it then returned an error",
		append(taskAttrs(ctx.runner.worker, task.Name, task.Key), errorAttrs(err)...))
}

func (l *poolLog) breakerOpened(wait time.Duration, err error) {
	l.warn(context.Background(), "breaker opened, as too many attempts have failed; tasks wait until a trial succeeds",
		slog.Duration("wait", wait), slog.Any("error", err))
}

func (l *poolLog) breakerClosed(openFor time.Duration, turnedOff bool) {
	message := "breaker closed"
	if turnedOff {
		message += ", as it was turned off"
	}
	l.write(context.Background(), slog.LevelInfo, message, []slog.Attr{slog.Duration("after", openFor)})
}

func (l *poolLog) hookPanic(ctx context.Context, hook string, err error) {
	l.write(ctx, slog.LevelError, hook+" panicked", errorAttrs(err))
}

func (l *poolLog) warnOfLongChain(ctx context.Context) {
	if !l.warnedOfChain.Swap(true) {
		l.warn(ctx, "a task keeps resubmitting itself with a context of a custom type, and the chain of wrappers grows without end; "+
			"resubmit with context.Background or async.Run, give the pool a context filter, or use retry or a schedule instead",
			slog.Int("hops", longChain))
	}
}

// warn takes nil for a line that is about no task.
func (l *poolLog) warn(values context.Context, message string, attrs ...slog.Attr) {
	l.write(orBackground(values), slog.LevelWarn, message, attrs)
}

func (l *poolLog) write(ctx context.Context, level slog.Level, message string, attrs []slog.Attr) {
	logger := l.logger
	if logger == nil {
		logger = slog.Default()
	}
	attrs = append([]slog.Attr{slog.String("pool", l.pool)}, attrs...)
	// A logger that panics leaves nowhere to say so, but must not take the pool down.
	_ = try(func() { logger.LogAttrs(ctx, level, message, attrs...) })
}

func taskAttrs(worker, name, key string) (attrs []slog.Attr) {
	for _, attr := range []slog.Attr{slog.String("worker", worker), slog.String("task", name), slog.String("key", key)} {
		if attr.Value.String() != "" {
			attrs = append(attrs, attr)
		}
	}
	return attrs
}

func errorAttrs(err error) []slog.Attr {
	attrs := []slog.Attr{slog.Any("error", err)}
	if stack := stackOf(err); stack != "" {
		attrs = append(attrs, slog.String("stack", stack))
	}
	return attrs
}
