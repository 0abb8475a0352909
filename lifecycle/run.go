package lifecycle

import (
	"context"
	"os"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/lasthook"
	"github.com/poolhouse/poolhouse/internal/seam"
)

// Run builds an application from [Module] and the options, and runs it until it is
// told to stop, as [fx.App.Run] does. It lists the module first, so the options
// must not list it again. It sets the time-out that [StopTimeout] would, unless
// the options have an [fx.StopTimeout].
//
// fx skips the remaining stop hooks once its time-out has passed, and the drain
// may be one of them. Run then stops the pools itself, waits for their drop
// handlers, and logs what was lost. After a failed start, it drains the tasks that
// were submitted up to then.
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
	module := Module(cfg, Option{func(o *options) { o.onBuilt = func(built *holder) { h = built } }})
	timeout := fx.Options()
	if cfg != nil {
		timeout = fx.StopTimeout(stopTimeoutFor(cfg))
	}
	app := fx.New(module, timeout, fx.Options(opts...), lasthook.Option())
	if h != nil {
		h.stopTimeout = stopTimeout(app.StopTimeout())
	}

	// fx logs the errors of Start and Stop, and the drain logs its own.
	if within(app.StartTimeout(), app.Start) != nil {
		if h != nil && !seam.Of(h.pools).IsClosed() {
			_ = within(app.StopTimeout(), h.stop)
		}
		return 1
	}

	signal := <-app.Wait()
	told := time.Now()
	h.log.Info("application is stopping", zap.Stringer("signal", signal.Signal), zap.Duration("stopTimeout", app.StopTimeout()))
	if within(app.StopTimeout(), app.Stop) != nil {
		h.stopIfSkipped(told)
		return 1
	}
	return signal.ExitCode
}

// stopIfSkipped shuts the pools down if fx ran out of time before the module's
// stop hook. told is when the application was told to stop.
func (h *holder) stopIfSkipped(told time.Time) {
	pools := seam.Of(h.pools)
	if pools.IsClosed() {
		return
	}
	defer h.release()
	h.log.Error("fx's stop timeout passed before the pools had been shut down, so they are stopped at once; " +
		"give the slow stop hook a shorter deadline of its own")
	// The drain gives drop handlers half of its time, so this gives them awaitTermination.
	left := 2 * max(longestAwait(pools.Config()), time.Second)
	if h.gracePeriod > 0 {
		left = time.Until(told.Add(h.gracePeriod))
	}
	_ = within(left, pools.ShutdownNow) // it logs the loss
}

func within(timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return call(ctx)
}
