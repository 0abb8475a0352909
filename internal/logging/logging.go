// Package logging connects poolhouse's logs to zap and to log/slog.
package logging

import (
	"context"
	"log/slog"
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Default returns the logger for an application that gave none. It writes to
// standard error, because lost work must not go unseen.
func Default() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.InfoLevel))
}

// Fields is a user's function that finds log fields in a task's context.
type Fields func(context.Context) []zap.Field

// FieldsOf returns what the functions find in ctx. It does not call them for
// [context.Background], which stands for a line that is not about a task.
func FieldsOf(ctx context.Context, sources []Fields) (fields []zap.Field) {
	if ctx == nil || ctx == context.Background() {
		return nil
	}
	for _, source := range sources {
		fields = append(fields, source.find(ctx)...)
	}
	return fields
}

// find turns a panic into a field, so that the line is still logged.
func (f Fields) find(ctx context.Context) (fields []zap.Field) {
	defer func() {
		if value := recover(); value != nil {
			fields = []zap.Field{zap.Any("logFieldsPanic", value)}
		}
	}()
	return f(ctx)
}

// ForPool returns a logger for package executor, which cannot import zap.
func ForPool(logger *zap.Logger, sources ...Fields) *slog.Logger {
	// zap's caller and stack trace would only ever point at this file, so leave them out.
	return slog.New(handler{logger.WithOptions(zap.WithCaller(false), zap.AddStacktrace(zapcore.InvalidLevel)), sources})
}

type handler struct {
	logger  *zap.Logger
	sources []Fields
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool {
	return h.logger.Core().Enabled(zapLevel(level))
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	fields := make([]zap.Field, 0, record.NumAttrs())
	for attr := range record.Attrs {
		fields = append(fields, zapField(attr))
	}
	h.logger.Log(zapLevel(record.Level), record.Message, append(fields, FieldsOf(ctx, h.sources)...)...)
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.logger = h.logger.With(zapField(attr))
	}
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.logger = h.logger.With(zap.Namespace(name))
	return h
}

func zapField(attr slog.Attr) zap.Field { return zap.Any(attr.Key, attr.Value.Any()) }

// zapLevel relies on both packages putting info at 0, with slog's levels 4 apart.
func zapLevel(level slog.Level) zapcore.Level { return zapcore.Level(level / 4) }
