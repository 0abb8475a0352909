// Package logging connects poolhouse's logs to zap.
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

// ForPool returns a logger for package executor, which cannot import zap.
func ForPool(logger *zap.Logger) *slog.Logger {
	// The caller and its stack would always be this file's.
	return slog.New(handler{logger.WithOptions(zap.WithCaller(false), zap.AddStacktrace(zapcore.InvalidLevel))})
}

type handler struct{ logger *zap.Logger }

func (h handler) Enabled(_ context.Context, level slog.Level) bool {
	return h.logger.Core().Enabled(zapLevel(level))
}

func (h handler) Handle(_ context.Context, record slog.Record) error {
	fields := make([]zap.Field, 0, record.NumAttrs())
	for attr := range record.Attrs {
		fields = append(fields, zapField(attr))
	}
	h.logger.Log(zapLevel(record.Level), record.Message, fields...)
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.logger = h.logger.With(zapField(attr))
	}
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.logger.With(zap.Namespace(name))}
}

func zapField(attr slog.Attr) zap.Field { return zap.Any(attr.Key, attr.Value.Any()) }

// zapLevel relies on both packages putting info at 0, with slog's levels 4 apart.
func zapLevel(level slog.Level) zapcore.Level { return zapcore.Level(level / 4) }
