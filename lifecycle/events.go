package lifecycle

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/logging"
)

// eventLog takes the lines that fx would print to standard error, for [Run]. It holds them
// until the registry has been built. To ask fx for the registry's logger instead would change
// the order in which the application is built, and so that of its hooks.
//
// It is an fx.Printer, since an fx.WithLogger would clash with an fxevent.Logger that the
// application provides, and would override its fx.Logger.
type eventLog struct {
	// Written only during fx.New.
	connected bool
	held      []string
	log       *zap.Logger // nil for standard error
}

var reportsFailure = regexp.MustCompile(`^(ERROR|Error|HOOK .* failed in )`)

// Printf is given finished lines by fx, not formats.
func (l *eventLog) Printf(line string, _ ...any) { l.write(line) }

func (l *eventLog) write(line string) {
	switch message := strings.TrimSpace(strings.TrimPrefix(line, "[Fx]")); {
	case !l.connected:
		l.held = append(l.held, line)
	case l.log == nil:
		fmt.Fprint(os.Stderr, line)
	case reportsFailure.MatchString(message):
		l.log.Error("fx: " + message)
	default:
		l.log.Info("fx: " + message)
	}
}

// connect sends the lines to the registry's logger if that is one of log/slog, and otherwise
// where fx would. log is nil if there is no registry. Only the first call counts.
func (l *eventLog) connect(log *zap.Logger) {
	if l.connected {
		return
	}
	if l.connected = true; log != nil && logging.IsSlog(log) {
		l.log = log
	}
	for _, line := range l.held {
		l.write(line)
	}
	l.held = nil
}
