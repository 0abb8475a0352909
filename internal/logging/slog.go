package logging

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// ToSlog returns a logger whose lines go to an application's logger of log/slog.
func ToSlog(logger *slog.Logger) *zap.Logger { return zap.New(slogCore{handler: logger.Handler()}) }

// IsSlog reports whether the logger came from [ToSlog].
func IsSlog(logger *zap.Logger) bool {
	_, is := logger.Core().(slogCore)
	return is
}

// ContextForSlog is the [Fields] that take a task's context to the handler of [ToSlog].
// zap's own encoders skip its field.
func ContextForSlog(ctx context.Context) []zap.Field {
	return []zap.Field{{Type: zapcore.SkipType, Interface: ctx}}
}

type slogCore struct {
	handler slog.Handler
	fields  []zap.Field // from With
}

func (c slogCore) Enabled(level zapcore.Level) bool {
	return c.handler.Enabled(context.Background(), slogLevel(level))
}

func (c slogCore) With(fields []zap.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

// Write ignores the handler's error, as slog does. zap would print it to standard error.
func (c slogCore) Write(entry zapcore.Entry, fields []zap.Field) error {
	fields = slices.Concat(c.fields, fields)
	ctx := context.Background()
	for _, field := range fields {
		if task, is := field.Interface.(context.Context); is && field.Type == zapcore.SkipType {
			// A handler may drop a line whose context has ended, as that of a failed task often has.
			ctx = context.WithoutCancel(task)
		}
	}
	record := slog.NewRecord(entry.Time, slogLevel(entry.Level), entry.Message, 0)
	record.AddAttrs(attrsOf(fields)...)
	_ = c.handler.Handle(ctx, record)
	return nil
}

func (slogCore) Sync() error { return nil }

func attrsOf(fields []zap.Field) (attrs []slog.Attr) {
	for i, field := range fields {
		switch field.Type {
		case zapcore.NamespaceType:
			return append(attrs, slog.GroupAttrs(field.Key, attrsOf(fields[i+1:])...))
		case zapcore.ErrorType: // the error itself, which zap would turn into text
			attrs = append(attrs, slog.Any(field.Key, field.Interface))
		default:
			encoded := zapcore.NewMapObjectEncoder()
			field.AddTo(encoded)
			for _, key := range slices.Sorted(maps.Keys(encoded.Fields)) {
				attrs = append(attrs, slog.Any(key, encoded.Fields[key]))
			}
		}
	}
	return attrs
}

// slogLevel is the reverse of zapLevel.
func slogLevel(level zapcore.Level) slog.Level { return slog.Level(level) * 4 }
