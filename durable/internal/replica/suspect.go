package replica

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/taskstore"
)

// A task that kills its process takes its neighbours with it, and each of them gets
// a crash on record. So a task with a few crashes is a suspect: it runs alone, and
// from then on only a crash while it ran alone counts against it.
const (
	crashesToRunAlone = 2
	crashesToFail     = 5
)

var errKeepsCrashing = fmt.Errorf("its replica died under it %d times, and the last %d times it was the only stored task running there",
	crashesToFail, crashesToFail-crashesToRunAlone)

func (c *claim) isSuspect() bool { return c.Crashes >= crashesToRunAlone && c.handler != nil }

// afterCrash returns what becomes of a dead replica's task, and whether it fails.
func afterCrash(task taskstore.Running) (result taskstore.Result, fails bool) {
	switch {
	case task.Crashes >= crashesToRunAlone && !task.StartedAlone:
		return task.HandedBack(), false // it was still waiting for its neighbours to end
	case task.Crashes+1 >= crashesToFail:
		return task.Crashed(errKeepsCrashing), true
	}
	return task.Crashed(nil), false
}

// startSuspect submits the feeder's suspect, once the replica has no other task.
func (r *Replica) startSuspect(f *feeder) error {
	r.mu.Lock()
	c := r.suspect
	waiting := c != nil && c.feeder == f && !c.submitted && c.result == nil
	others, fetching := len(r.claims)-1, len(r.inFlight) > 0
	r.mu.Unlock()
	if !waiting {
		return nil
	}
	if !c.waitLogged {
		// The wait lasts as long as the slowest of the others, and the pools look idle meanwhile.
		c.waitLogged = true
		r.log.Warn("a stored task must run alone, because replicas have died under it; this replica fetches no other until it has ended",
			zap.String("pool", f.name), zap.String("task", c.handler.Name), zap.Int64("id", c.ID), zap.Int("crashes", c.Crashes))
	}
	if others > 0 || fetching {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.background, r.timing.Query)
	defer cancel()
	written, err := r.store.Settle(ctx, []taskstore.Result{c.StartingAlone()})
	if len(written) == 0 {
		return err // the next poll tries again, until the heartbeat finds the claim lost
	}
	r.submit(c)
	return nil
}
