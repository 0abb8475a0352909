package lifecycle

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/binding"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/lasthook"
	"github.com/poolhouse/poolhouse/internal/logging"
)

// Run builds an application from [Module] and the options, and runs it until it is
// told to stop, as [fx.App.Run] does. It lists the module first, so the options
// must not list it again. It sets the time-out that [StopTimeout] would, unless
// the options have an [fx.StopTimeout]. Package async works from the first [fx.Invoke].
//
// fx skips the remaining stop hooks once its time-out has passed, and the drain
// may be one of them. Run then stops the pools itself, waits for their drop
// handlers, and logs what was lost. After a failed start, it drains the tasks that
// were submitted up to then. A signal that comes during the start takes effect when
// the start is over.
//
// If the pools log through log/slog, so does fx, unless the options have an [fx.WithLogger].
//
// Run returns after a clean stop. Otherwise it exits the process, with status 1 or
// with the code that was given to [fx.Shutdowner].
func Run(cfg *config.Config, options ...fx.Option) {
	if status := run(cfg, options); status != 0 {
		os.Exit(status)
	}
}

func run(cfg *config.Config, opts []fx.Option) (status int) {
	var h *holder // stays nil if fx fails before it has built the pools
	defer func() { flushLogs(h) }()
	events := new(eventLog)
	defer events.connect(nil) // in case a constructor panics
	// Module binds only at the start, since an application may be built and never started. This one is.
	onBuilt := func(built *holder) error {
		h = built
		events.connect(h.log)
		return h.bind()
	}
	module := Module(cfg, Option{func(o *options) { o.onBuilt = onBuilt }})
	timeout := fx.Options()
	if cfg != nil {
		timeout = fx.StopTimeout(stopTimeoutFor(cfg))
	}
	app := fx.New(module, timeout, fx.Logger(events), fx.Options(opts...), lasthook.Option())
	events.connect(nil)
	if h != nil {
		h.stopTimeout = stopTimeout(app.StopTimeout())
	}
	signalled := listen(app)

	// fx logs the errors of Start and Stop, and the drain logs its own.
	if within(app.StartTimeout(), app.Start) != nil {
		if h != nil && !inside.Of(h.pools).IsClosed() {
			_ = within(app.StopTimeout(), h.stop)
		}
		explainSecondModule(app.Err())
		return 1
	}
	ready := time.Now()

	signal := <-signalled
	stopWithin := app.StopTimeout()
	if h.gracePeriod > 0 { // the platform has been counting since the signal
		startOverlap := max(0, ready.Sub(signal.at))
		stopWithin = max(0, stopWithin-startOverlap)
	}
	h.log.Info("application is stopping", zap.Stringer("signal", signal.Signal), zap.Duration("stopTimeout", stopWithin))
	if within(stopWithin, app.Stop) != nil {
		h.stopIfSkipped(signal.at)
		return 1
	}
	return signal.ExitCode
}

// flushLogs writes the counts that throttled lines still hold back. h may be nil.
func flushLogs(h *holder) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		binding.FlushRefusals()
		if h != nil {
			inside.Of(h.pools).FlushLogs()
		}
	}()
	select {
	case <-done:
	case <-time.After(time.Second): // a logger that stalls must not keep the process alive
	}
}

// explainSecondModule adds the cure to fx's error about a module that is listed twice.
// That error has no type to look for, and comes before the application's logger is built.
func explainSecondModule(err error) {
	if err != nil && strings.Contains(err.Error(), fmt.Sprintf("cannot provide %T", hooks{})) {
		logging.Default().Error("remove lifecycle.Module from the options of lifecycle.Run, which adds the module itself; " +
			"give any registry options to lifecycle.Customize")
	}
}

// stopSignal is what told the application to stop, and when.
type stopSignal struct {
	fx.ShutdownSignal
	at time.Time
}

// listen is called before the start. fx.App.Run listens only after it, so a signal
// in between kills the process, with the tasks that the start hooks have submitted.
func listen(app *fx.App) <-chan stopSignal {
	told, signalled := app.Wait(), make(chan stopSignal, 1)
	go func() {
		signal := <-told
		signalled <- stopSignal{signal, time.Now()}
	}()
	return signalled
}

// stopIfSkipped shuts the pools down if fx ran out of time before the module's
// stop hook. told is when the application was told to stop.
func (h *holder) stopIfSkipped(told time.Time) {
	pools := inside.Of(h.pools)
	if pools.IsClosed() {
		return
	}
	defer h.release()
	h.log.Error("fx's stop timeout passed before the pools had been shut down, so they are stopped at once; " +
		"give the slow stop hook a shorter deadline of its own")
	// The drain gives drop handlers half of its time, so this gives them awaitTermination.
	left := 2 * max(longestAwait(pools.Config()), time.Second)
	// If the time of the kill has passed, the process is evidently allowed longer.
	if untilKill := time.Until(told.Add(h.gracePeriod)); untilKill > 0 {
		left = untilKill
	}
	_ = within(left, pools.ShutdownNow) // it logs the loss
}

func within(timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return call(ctx)
}
