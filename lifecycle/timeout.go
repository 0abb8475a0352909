package lifecycle

import (
	"math"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

// stopTimeout is fx's stop time-out, or 0 if it is unknown. A module cannot ask fx
// for it, so StopTimeout and Run pass it on.
type stopTimeout time.Duration

// StopTimeout sets fx's stop time-out so that the longest awaitTermination fits.
// That takes five quarters of it, since a drain leaves a fifth to later hooks, plus
// fx's own 15 s for the hooks before. If cfg has a GracePeriod, the time-out is at
// most 2 s less than that, so that a loss is reported before the process is killed.
//
// Like [fx.StopTimeout], it belongs at the top level of [fx.New]. [Run] does not need it.
func StopTimeout(cfg *config.Config) fx.Option {
	if err := cfg.Validate(); err != nil {
		return fx.Error(err)
	}
	timeout := stopTimeoutFor(cfg)
	return fx.Options(fx.StopTimeout(timeout), fx.Supply(stopTimeout(timeout)))
}

func stopTimeoutFor(cfg *config.Config) time.Duration {
	longest := longestAwait(cfg)
	return min(longest+longest/4+fx.DefaultTimeout, longestStopWithin(cfg.GracePeriod))
}

// longestStopWithin returns the longest stop time-out that a grace period allows.
func longestStopWithin(gracePeriod time.Duration) time.Duration {
	switch {
	case gracePeriod <= 0:
		return math.MaxInt64
	case gracePeriod <= poolkey.ReportingTime:
		return gracePeriod / 2
	default:
		return gracePeriod - poolkey.ReportingTime
	}
}

// longestAwait is capped, at over a century, so that doubling it cannot overflow.
func longestAwait(cfg *config.Config) (longest time.Duration) {
	for _, pool := range cfg.Pools {
		longest = max(longest, pool.AwaitTermination)
	}
	return min(longest, math.MaxInt64/2)
}

// assumedStopTimeout is fx's default unless the module has been told otherwise.
func (h *holder) assumedStopTimeout() time.Duration {
	if h.stopTimeout == 0 {
		return fx.DefaultTimeout
	}
	return time.Duration(h.stopTimeout)
}

func (h *holder) warnIfDrainMayBeCut(longest time.Duration) {
	timeout := h.assumedStopTimeout()
	if longest <= timeout-timeout/5 {
		return
	}
	var fix string
	switch {
	case timeout >= longestStopWithin(h.gracePeriod):
		fix = "lower awaitTermination, or raise gracePeriod together with the platform's own limit"
	case h.stopTimeout == 0:
		fix = "add lifecycle.StopTimeout, or use lifecycle.Run"
	case longest > h.longestAwait:
		fix = "restart, so that lifecycle.StopTimeout sees it"
	default:
		fix = "raise or remove the application's own fx.StopTimeout"
	}
	h.log.Warn("awaitTermination does not fit fx's stop timeout, so the drain may be cut short; "+fix,
		zap.Duration("awaitTermination", longest), zap.Duration("stopTimeout", timeout))
}

func (h *holder) warnIfKillMayComeFirst() {
	if timeout := h.assumedStopTimeout(); timeout > longestStopWithin(h.gracePeriod) {
		h.log.Warn("fx's stop timeout does not fit gracePeriod, so the process may be killed before lost work is reported; "+
			"let lifecycle.Run or lifecycle.StopTimeout set it",
			zap.Duration("gracePeriod", h.gracePeriod), zap.Duration("stopTimeout", timeout))
	}
}
