package lifecycle

import (
	"math"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
)

// stopTimeout is what StopTimeout set, or 0. A module cannot ask fx for it.
type stopTimeout time.Duration

// StopTimeout gives fx time for the longest awaitTermination: five quarters of
// it, since a drain leaves a fifth to later hooks, plus fx's own 15 s for the
// hooks before. Like [fx.StopTimeout], it belongs at the top level of [fx.New].
func StopTimeout(cfg *config.Config) fx.Option {
	if err := cfg.Validate(); err != nil {
		return fx.Error(err)
	}
	longest := min(longestAwait(cfg), math.MaxInt64/2)
	timeout := longest + longest/4 + fx.DefaultTimeout
	return fx.Options(fx.StopTimeout(timeout), fx.Supply(stopTimeout(timeout)))
}

func longestAwait(cfg *config.Config) (longest time.Duration) {
	for _, pool := range cfg.Pools {
		longest = max(longest, pool.AwaitTermination)
	}
	return longest
}

func (h *holder) warnIfDrainMayBeCut(longest time.Duration) {
	timeout, fix := time.Duration(h.stopTimeout), "restart, so that lifecycle.StopTimeout sees it"
	if timeout == 0 {
		timeout, fix = fx.DefaultTimeout, "add lifecycle.StopTimeout"
	}
	if longest > timeout-timeout/5 {
		h.log.Warn("awaitTermination does not fit fx's stop timeout, so the drain may be cut short; "+fix,
			zap.Duration("awaitTermination", longest), zap.Duration("stopTimeout", timeout))
	}
}
