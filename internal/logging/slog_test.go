package logging_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/logging"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestToSlogKeepsLevelsAndTheOrderAndTypesOfFields(t *testing.T) {
	var out strings.Builder
	var logged any
	refused := errors.New("refused")
	log := logging.ToSlog(slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			switch attr.Key {
			case slog.TimeKey:
				return slog.Attr{}
			case "error":
				logged = attr.Value.Any()
			}
			return attr
		},
	})).With("service", "shop"))

	log.Info("too quiet")
	log.With(zap.Int("count", 2)).Warn("late", zap.Duration("by", time.Microsecond), zap.Strings("busy", []string{"a"}),
		zap.Error(nil), zap.Namespace("task"), zap.Error(refused), zap.Bool("stored", true))
	testkit.Equal(t, "lines", out.String(),
		`{"level":"WARN","msg":"late","service":"shop","count":2,"by":1000,"busy":["a"],"task":{"error":"refused","stored":true}}`+"\n")
	testkit.Equal(t, "the error itself", logged, any(refused))
}
