package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// keyWork is what a fetcher owes its pool's keys. Replica.mu guards it.
type keyWork struct {
	// unadmitted is true if the store may have keys to look at.
	unadmitted bool
	// ended counts the tasks with keys whose results are not written yet, and written
	// those that no admission has followed yet.
	ended, written int
	// widest is the highest maxPerKey under which the store may have admitted a task that waits.
	widest int
}

func (k *keyWork) taskEnded(c *claim) {
	if c.Keyed {
		k.ended++
	}
}

func (k *keyWork) resultWritten(c *claim) {
	if !c.Keyed {
		return
	}
	k.ended, k.written, k.unadmitted = k.ended-1, k.written+1, true
	if state := c.result.State; state == storage.Due || state == storage.Delayed {
		k.widest = max(k.widest, c.maxPerKey)
	}
}

// placesKept returns how many free workers must wait for an admission. Under fifo, the key's
// next task may be older than any that is due.
func (k *keyWork) placesKept(demand inside.Demand) int {
	if demand.Fair {
		return 0
	}
	return k.ended + k.written
}

func (k *keyWork) lowered(demand inside.Demand) bool { return demand.MaxPerKey < k.widest }

// admit is done by every replica, so that duplicates are merged and tasks come due whether or
// not any can run them. Only one with handlers holds tasks again for a lower maxPerKey.
func (r *Replica) admit(f *fetcher) error {
	r.mu.Lock()
	work := f.keys
	lowered := len(f.handlers) > 0 && work.lowered(f.demand)
	if f.keys.unadmitted = false; lowered {
		f.keys.widest = 0
	}
	r.mu.Unlock()
	if !work.unadmitted && !lowered {
		return nil
	}
	r.followDemand(f)
	admission := storage.Admission{Pool: f.name, MaxPerKey: f.demand.MaxPerKey, Fair: f.demand.Fair, Lowered: lowered}
	// It has longer than other queries, since one transaction may have stored any number of duplicates.
	ctx, cancel := context.WithTimeout(r.background, max(r.timing.Query, longestRest))
	defer cancel()
	more, err := r.store.Admit(ctx, admission)

	r.mu.Lock()
	defer r.mu.Unlock()
	f.keys.written -= work.written
	if err != nil {
		f.keys.widest = max(f.keys.widest, work.widest)
		return fmt.Errorf("admitting those with keys: %w", err)
	}
	f.hasWork, f.keys.widest = true, max(f.keys.widest, admission.MaxPerKey)
	if more {
		f.keys.unadmitted = true
		chans.Notify(f.wake)
	}
	return nil
}

// sweep takes the same small share of the time, however many tasks there are.
func (r *Replica) sweep() {
	for rest := r.timing.Beat / 4; r.sleep(rest); {
		began := time.Now()
		ctx, cancel := context.WithTimeout(r.background, longestRest)
		err := r.store.Sweep(ctx)
		cancel()
		if rest = min(max(r.timing.Beat/4, 50*time.Since(began)), longestRest); err != nil {
			r.noteFailure("looking for keys to pass on", err)
			rest = r.timing.Beat
		}
	}
}
