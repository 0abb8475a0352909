package replica

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// A task that kills its process takes its neighbours with it, and each of them gets
// a crash on record. So a task with a few crashes is a suspect: it runs alone, and
// from then on only a crash while it ran alone counts against it.
const (
	crashesToRunAlone = 2
	crashesToFail     = 5
)

// offerFor is how long a busy replica leaves a suspect to the others. It fetches
// nothing meanwhile, because the suspect is first in line and would come straight back.
const offerFor = 2 * time.Second

// offers is what a replica remembers of the suspects that it was too busy to start.
type offers struct {
	until time.Time // when the latest offer ends
	count map[suspectID]int
}

// suspectID changes with each crash, so that each restart begins with an offer.
type suspectID struct {
	task    int64
	crashes int
}

// patience is how long the replica keeps the suspect while its other tasks run. It is
// zero at first, so that the suspect passes quickly through the busy replicas to an
// idle one. Then it doubles with each offer, so that in the end it outlasts any task.
func (o *offers) patience(c *claim) time.Duration {
	if count := o.count[suspectID{c.ID, c.Crashes}]; count > 0 {
		return offerFor << count
	}
	return 0
}

var errKeepsCrashing = fmt.Errorf("its replica died under it %d times, and the last %d times it was the only stored task running there",
	crashesToFail, crashesToFail-crashesToRunAlone)

func (c *claim) isSuspect() bool { return c.Crashes >= crashesToRunAlone }

// afterCrash returns what becomes of a dead replica's task, and whether it fails.
func afterCrash(task storage.Claimed) (result storage.Result, fails bool) {
	switch {
	case task.Crashes >= crashesToRunAlone && !task.StartedAlone:
		return task.HandedBack(), false // it was still waiting for its neighbours to end
	case task.Crashes+1 >= crashesToFail:
		return task.Crashed(errKeepsCrashing), true
	}
	return task.Crashed(nil), false
}

// startSuspect submits the fetcher's suspect, once the replica has no other task. If
// that takes too long, it offers the suspect to the other replicas.
func (r *Replica) startSuspect(f *fetcher) error {
	r.mu.Lock()
	c := r.suspect
	if c == nil || c.fetcher != f || c.submitted || c.result != nil {
		r.mu.Unlock()
		return nil
	}
	alone, patience := len(r.claims) == 1 && len(r.inFlight) == 0, r.offers.patience(c)
	r.mu.Unlock()
	if c.waitingSince.IsZero() {
		// The pools look idle during the wait, so the log says why.
		c.waitingSince = time.Now()
		r.log.Warn("a stored task must run alone, because replicas have died under it; this replica stops fetching, "+
			"and offers the task to the others if its own outlast the wait",
			zap.String("pool", c.Pool), zap.String("task", c.Name), zap.Int64("id", c.ID), zap.Int("crashes", c.Crashes),
			zap.Duration("wait", patience))
	}
	if !alone {
		if time.Since(c.waitingSince) >= patience {
			r.offerIfBusy(c)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(r.background, r.timing.Query)
	defer cancel()
	written, err := r.store.Settle(ctx, []storage.Result{c.StartingAlone()})
	if len(written) == 0 {
		return err // the next poll tries again, until the heartbeat finds the claim lost
	}
	r.mu.Lock()
	clear(r.offers.count) // this also forgets the suspects that other replicas took
	r.mu.Unlock()
	r.submit(c)
	return nil
}

// offerIfBusy hands the suspect back, unless the replica's other tasks have all ended
// and only their results are still to be written.
func (r *Replica) offerIfBusy(suspect *claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.claims {
		if c != suspect && c.result == nil {
			r.offers.count[suspectID{suspect.ID, suspect.Crashes}]++
			r.offers.until = time.Now().Add(offerFor)
			r.endLocked(suspect, suspect.HandedBack())
			return
		}
	}
}

// yieldsToSuspectLocked reports whether fetching must wait. A replica whose tasks end
// during its own offer is free to take the suspect back.
func (r *Replica) yieldsToSuspectLocked() bool {
	return r.suspect != nil || len(r.claims) > 0 && time.Now().Before(r.offers.until)
}
