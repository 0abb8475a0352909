package executor

import (
	"context"
	"errors"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/adaptive"
	"github.com/poolhouse/poolhouse/executor/internal/breaker"
	"github.com/poolhouse/poolhouse/internal/inside"
)

// A pool may have two controllers, which hear of each attempt: the adaptive limit and the breaker.

// control is what they need back at an attempt's end. It names them, since a reload may
// replace either meanwhile.
type control struct {
	limiter   *adaptive.Limiter
	ofLimiter adaptive.Attempt
	breaker   *breaker.Breaker
	ofBreaker breaker.Attempt
}

func (c *control) isSet() bool { return c.limiter != nil || c.breaker != nil }

func (p *Pool) isControlledLocked() bool { return p.limiter != nil || p.breaker != nil }

func (p *Pool) configureControlLocked() {
	switch s := p.settings; {
	case s.Growth != Adaptive:
		p.limiter = nil
	case p.limiter == nil:
		p.limiter = adaptive.New(s.Core, s.Max)
	default:
		p.limiter.SetBounds(s.Core, s.Max)
	}
	p.configureBreakerLocked()
}

// advanceControlLocked is for what time alone changes.
func (p *Pool) advanceControlLocked() {
	if p.breaker != nil {
		p.followBreakerLocked()
	}
	if p.stallLocked() <= p.nowLocked() {
		p.limiter.Advance(p.timeOf(p.nowLocked()))
	}
}

// stallLocked returns when the adaptive limit rises if no attempt ends.
func (p *Pool) stallLocked() instant {
	if p.limiter != nil && p.workers.active() > 0 {
		if at, stalls := p.limiter.StallsAt(); stalls {
			return p.instantOf(at)
		}
	}
	return never
}

func (r *runner) beginControlLocked() {
	p, c := r.pool, &r.control
	*c = control{}
	if c.limiter = p.limiter; c.limiter != nil {
		c.ofLimiter = c.limiter.Start(time.Now(), p.workers.active()) // not the pool's clock, which drifts from other replicas'
	}
	if c.breaker = p.breaker; c.breaker != nil {
		c.ofBreaker = c.breaker.Start(p.nowLocked())
		p.source.passedOver = c.ofBreaker.IsTrial() && !r.job.Extras.stored()
		p.followBreakerLocked()
	}
}

func (r *runner) endControlLocked() {
	p, c := r.pool, &r.control
	if c.limiter != nil && c.limiter == p.limiter {
		outcome := adaptive.Unknown
		switch {
		case r.outcome == snoozed, r.outcome == returned && r.err == nil:
			outcome = adaptive.Succeeded
		case r.outcome != skipped && r.signs.overloaded:
			outcome = adaptive.Overloaded
		case r.outcome != skipped && r.signs.late:
			outcome = adaptive.CutShort
		}
		c.limiter.End(c.ofLimiter, time.Now(), p.workers.active(), outcome)
	}
	if c.breaker != nil && c.breaker == p.breaker {
		r.tellBreakerLocked()
	}
	*c = control{}
}

// signs is what an attempt's error says of the pool and of what the task calls.
type signs struct {
	// cancelled is true if the task was, and late if its submitter's deadline did that.
	cancelled, late bool
	// overloaded is for a time-out or a request to back off, and blameless for an
	// error that is not the dependency's.
	overloaded, blameless bool
}

// readSigns calls the error's methods, which are the user's code.
func (r *runner) readSigns(ctx context.Context) signs {
	cause := context.Cause(ctx)
	ranPast := timeoutIn(cause) > 0
	if !ranPast && r.pool.hasCancelled(r.job.Extras) {
		return signs{cancelled: true, late: errors.Is(cause, context.DeadlineExceeded), blameless: true}
	}
	timeout, mayBeOne := errors.AsType[interface {
		error
		Timeout() bool
	}](r.err)
	_, backOff := errors.AsType[*retryAfterError](r.err)
	return signs{
		overloaded: ranPast || backOff || mayBeOne && timeout.Timeout() || errors.Is(r.err, context.DeadlineExceeded),
		blameless:  inside.IsPermanent(r.err) || !ranPast && errors.Is(r.err, context.Canceled),
	}
}
