package schedule

import (
	"context"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/inspect"
	"github.com/poolhouse/poolhouse/internal/seam"
)

// part is the scheduler as a [seam.Part], where its methods are documented. It is a
// type of its own to keep them out of the public API.
type part struct{ *Scheduler }

func (p part) Apply(cfg *config.Config) {
	p.mu.Lock()
	defer p.unlock()
	// Until there are jobs, setJobs is still to come and reads the configuration itself.
	if p.jobs != nil && !p.stopped() {
		p.followLocked(cfg)
	}
}

func (p part) BeginDrain() {
	p.mu.Lock()
	defer p.unlock()
	p.haltLocked()
}

func (p part) Close(ctx context.Context) error {
	p.BeginDrain()
	p.finishOffers(ctx)
	return nil
}

func (p part) Describe(snapshot *seam.Snapshot) {
	p.mu.Lock()
	entries, now := p.sortedEntriesLocked(), p.agenda.now()
	schedules := make([]seam.Schedule, len(entries))
	handles := make([]inspect.Handle, len(entries))
	for i, e := range entries {
		d := e.figures
		d.Name, d.Config, d.Shared, d.Next = e.name, e.when, e.shared, e.next
		if !e.next.IsZero() && !e.onWallClock() {
			d.Next = now.onWall(e.next)
		}
		if r := p.underWay[e.name]; r != nil {
			d.UnderWaySince, handles[i] = r.due, r.handle
		} else if attempts := p.shared.attempts[e.name]; len(attempts) > 0 {
			d.UnderWaySince = attempts[0].due
		}
		schedules[i] = d
	}
	p.mu.Unlock()

	for i, handle := range handles {
		schedules[i].WaitingForRoom = handle != nil && !handle.Accepted()
	}
	snapshot.Schedules = schedules
}
