package logging_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/poolhouse/poolhouse/internal/logging"
)

func TestForPoolKeepsLevelsAndFields(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	logger := logging.ForPool(zap.New(core, zap.AddCaller(), zap.AddStacktrace(zap.WarnLevel)))
	logger.Debug("hidden")
	logger.Info("plain", slog.Int("count", 3), slog.Duration("running", time.Second))
	logger.With("pool", "email").WithGroup("task").Warn("nested", "name", "send")
	logger.Error("failed", slog.Any("error", errors.New("bounced")))

	var got []string
	for _, entry := range logs.All() {
		got = append(got, fmt.Sprintf("%v %s %v", entry.Level, entry.Message, entry.ContextMap()))
		if entry.Caller.Defined || entry.Stack != "" {
			t.Errorf("%q has the adapter's caller or stack", entry.Message)
		}
	}
	const want = "info plain map[count:3 running:1s]; warn nested map[pool:email task:map[name:send]]; error failed map[error:bounced]"
	if got := strings.Join(got, "; "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestDefaultWritesToStandardError(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = file

	logging.Default().Info("visible", zap.String("pool", "email"))
	if output, err := os.ReadFile(file.Name()); err != nil || !strings.Contains(string(output), `visible	{"pool": "email"}`) {
		t.Errorf("got %q, %v", output, err)
	}
}
