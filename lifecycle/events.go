package lifecycle

import (
	"fmt"
	"os"
	"regexp"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/logging"
)

// eventLog takes fx's own events for [Run]. It holds them until the registry has been
// built. To ask fx for the registry's logger instead would change the order in which
// the application is built, and so that of its hooks.
type eventLog struct {
	// Written only during fx.New.
	held []fxevent.Event
	to   fxevent.Logger
}

// olderLogger finds the option fx.Logger, which fx ignores beside an fx.WithLogger.
// Only its text gives it away.
var olderLogger = regexp.MustCompile(`[( ]fx\.Logger\(`)

// before puts the log before the application's options, so that an fx.WithLogger among them wins.
func (l *eventLog) before(options []fx.Option) fx.Option {
	all := fx.Options(options...)
	if olderLogger.MatchString(fmt.Sprint(all)) {
		return all
	}
	return fx.Options(fx.WithLogger(func() fxevent.Logger { return l }), all)
}

// LogEvent leaves out the news that fx has been given this log.
func (l *eventLog) LogEvent(event fxevent.Event) {
	switch initialized, _ := event.(*fxevent.LoggerInitialized); {
	case initialized != nil && initialized.Err == nil:
	case l.to == nil:
		l.held = append(l.held, event)
	default:
		l.to.LogEvent(event)
	}
}

// connect sends the events to the registry's logger if that is one of log/slog, and otherwise
// where fx would. log is nil if there is no registry. Only the first call counts.
func (l *eventLog) connect(log *zap.Logger) {
	switch {
	case l.to != nil:
		return
	case log != nil && logging.IsSlog(log):
		l.to = &fxevent.ZapLogger{Logger: log}
	default:
		l.to = &fxevent.ConsoleLogger{W: os.Stderr}
	}
	for _, event := range l.held {
		l.to.LogEvent(event)
	}
	l.held = nil
}
