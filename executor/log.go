package executor

import (
	"context"
	"errors"
	"log/slog"

	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/throttle"
)

// poolLog writes a pool's log lines. Those that come in floods are throttled.
type poolLog struct {
	pool    *Pool
	refused *throttle.Throttle[error]
	stuck   *throttle.Throttle[inspect.Task]
	// A task that was cancelled or stopped has no entry: someone asked for that.
	dropped map[inspect.DropReason]*throttle.Throttle[error]
}

func newPoolLog(p *Pool) *poolLog {
	l := &poolLog{pool: p, dropped: map[inspect.DropReason]*throttle.Throttle[error]{}}
	l.refused = throttle.New(func(count int, latest error) {
		l.warn("pool is refusing tasks", slog.Int("count", count), slog.Any("error", latest))
	})
	l.stuck = throttle.New(p.logStuck)
	for _, reason := range []inspect.DropReason{inspect.Discarded, inspect.Evicted, inspect.QueueTimeout} {
		l.dropped[reason] = throttle.New(func(count int, latest error) {
			l.warn("pool is dropping tasks", slog.Int("count", count), slog.String("reason", reason.String()), slog.Any("error", latest))
		})
	}
	return l
}

func (l *poolLog) drop(d drop) {
	if dropped := l.dropped[d.err.reason]; dropped != nil {
		dropped.Add(1, d.err)
	}
}

func (l *poolLog) close() {
	l.refused.Close()
	l.stuck.Close()
	for _, dropped := range l.dropped {
		dropped.Close()
	}
}

func (l *poolLog) failure(ctx context.Context, task TaskInfo, err error) {
	attrs := append(taskAttrs(WorkerName(ctx), task.Name, task.Key), errorAttrs(err)...)
	l.write(ctx, slog.LevelError, "task failed", attrs)
}

func (l *poolLog) hookPanic(hook string, err error) {
	l.write(context.Background(), slog.LevelError, hook+" panicked", errorAttrs(err))
}

func (l *poolLog) warn(message string, attrs ...slog.Attr) {
	l.write(context.Background(), slog.LevelWarn, message, attrs)
}

func (l *poolLog) write(ctx context.Context, level slog.Level, message string, attrs []slog.Attr) {
	logger := l.pool.hooks.logger
	if logger == nil {
		logger = slog.Default()
	}
	attrs = append([]slog.Attr{slog.String("pool", l.pool.name)}, attrs...)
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
	// A nil pointer returned as an error panics in its Unwrap.
	_ = try(func() {
		if crash, ok := errors.AsType[*PanicError](err); ok {
			attrs = append(attrs, slog.String("stack", string(crash.Stack)))
		}
	})
	return attrs
}
