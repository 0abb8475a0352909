package part

import (
	"context"
	"time"

	"github.com/poolhouse/poolhouse/internal/seam"
)

// HandleFirings implements [seam.FiringStore].
func (p *Part) HandleFirings(pool, schedule string, handler seam.FiringHandler) (stop func()) {
	if r := p.replica.Load(); r != nil {
		return r.HandleFirings(pool, schedule, handler)
	}
	return func() {} // StoreFiring reports that the store is not open
}

// StoreFiring implements [seam.FiringStore].
func (p *Part) StoreFiring(ctx context.Context, pool, schedule string, due time.Time) (seam.FiringResult, error) {
	if r := p.replica.Load(); r != nil {
		return r.StoreFiring(ctx, pool, schedule, due)
	}
	return 0, errNotOpen
}

// LastFiring implements [seam.FiringStore].
func (p *Part) LastFiring(ctx context.Context, schedule string) (time.Time, error) {
	if r := p.replica.Load(); r != nil {
		return r.LastFiring(ctx, schedule)
	}
	return time.Time{}, errNotOpen
}
