package replica

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// keyWork is what a replica owes a pool's keys. Replica.mu guards it.
type keyWork struct {
	// wake has a value if the store may have keys to look at.
	wake chan struct{}
	// ended counts the tasks with keys whose results are not written yet, and written
	// those that no admission has followed yet.
	ended, written int
	// keptSince is when those two last rose from 0.
	keptSince time.Time
	// news counts the times that the replica has heard of keys to look at, and seen is the count
	// that the last admission began with. The next fetch waits for awaited, from awaitedSince on.
	news, seen, awaited int
	awaitedSince        time.Time
	// widest is the highest maxPerKey under which the store may have admitted tasks.
	// lowering is true during an admission that holds such tasks again.
	widest   int
	lowering bool
	// widestAsOf is when the poll last raised widest.
	widestAsOf time.Time
}

func (k *keyWork) taskEnded(c *claim) {
	if !c.Keyed {
		return
	}
	if k.ended++; k.ended+k.written == 1 {
		k.keptSince = time.Now()
	}
}

func (k *keyWork) resultWritten(c *claim) {
	if !c.Keyed {
		return
	}
	k.ended, k.written = k.ended-1, k.written+1
	chans.Notify(k.wake)
}

// placesKept returns how many free workers must wait for an admission. The key's next task may
// belong before any that is due. For a moment all of them wait, so that one fetch fills
// them all, which gains a tenth beside a busy key. It also returns what is left of that moment.
func (k *keyWork) placesKept() (places int, allFor time.Duration) {
	if places = k.ended + k.written; places == 0 {
		return 0, 0
	}
	return places, 5*time.Millisecond - time.Since(k.keptSince)
}

// followStore notes that another replica has admitted under that limit, as one does until a
// deploy that lowers it has ended. It does so only now and then, since they may go on differing.
func (k *keyWork) followStore(maxPerKey int, every time.Duration) {
	if maxPerKey > k.widest && time.Since(k.widestAsOf) >= every {
		k.widest, k.widestAsOf = maxPerKey, time.Now()
	}
}

// mayFetch is false until the store has followed a lower maxPerKey. For at most patience, it is also
// false until the tasks that the replica had heard of are admitted, or younger ones would overtake them.
func (k *keyWork) mayFetch(demand inside.Demand, patience time.Duration) bool {
	if demand.MaxPerKey < k.widest {
		chans.Notify(k.wake)
		return false
	}
	if k.awaited == 0 && k.seen < k.news {
		k.awaited, k.awaitedSince = k.news, time.Now()
	}
	if k.lowering || k.seen < k.awaited && time.Since(k.awaitedSince) < patience {
		return false
	}
	k.awaited = 0
	return true
}

// admit runs on every replica, so that duplicates are merged and tasks come due whether or not
// any can run them.
func (r *Replica) admit(f *fetcher) {
	for {
		select {
		case <-f.keys.wake:
		case <-r.background.Done():
			return
		}
		more, err := r.admitOnce(f)
		if more {
			chans.Notify(f.keys.wake)
		} else if err != nil {
			r.noteFailure("admitting tasks with keys", err)
			r.sleep(afterFailure) // the looks are still there, and the poll finds them
		}
	}
}

func (r *Replica) admitOnce(f *fetcher) (more bool, err error) {
	admission := storage.AdmissionOf(f.name, f.pool.Settings())
	r.mu.Lock()
	before := f.keys
	// One that only stores may have other settings, and leaves this to those that run the tasks.
	if admission.Lowered = admission.MaxPerKey < before.widest && len(f.handlers) > 0; admission.Lowered {
		f.keys.widest, f.keys.lowering = 0, true
	}
	f.keys.widest = max(f.keys.widest, admission.MaxPerKey)
	r.mu.Unlock()

	// It has longer than other queries, since one transaction may have stored any number of duplicates.
	ctx, cancel := context.WithTimeout(r.background, longestRest)
	defer cancel()
	more, err = r.store.Admit(ctx, admission)

	r.mu.Lock()
	defer r.mu.Unlock()
	f.keys.written, f.keys.lowering, f.hasWork = f.keys.written-before.written, false, true
	f.keys.seen = before.news
	r.gatherLocked(f)
	if err != nil {
		f.keys.widest = max(f.keys.widest, before.widest)
		return false, err
	}
	return more, nil
}

// sweep rests for at least shortest, and for so many times as long as it has worked. It then takes
// the same small share of the time, however many tasks there are.
func (r *Replica) sweep(thorough bool, shortest time.Duration, times int64) {
	for rest, pace := shortest, r.pacer(nil); pace(rest); {
		began := time.Now()
		ctx, cancel := context.WithTimeout(r.background, longestRest)
		err := r.store.Sweep(ctx, slices.Collect(maps.Keys(r.fetchers)), thorough)
		cancel()
		if rest = max(shortest, time.Duration(times)*min(time.Since(began), time.Second)); err != nil {
			r.noteFailure("looking for keys to pass on", err)
			rest = 2 * shortest
		}
	}
}

// sweepQuickly passes on the keys that tasks wait for. sweepThoroughly tidies, and counts the
// members of batches that a replica of 747164e has run.
func (r *Replica) sweepQuickly()    { r.sweep(false, r.timing.Beat/2, 30) }
func (r *Replica) sweepThoroughly() { r.sweep(true, 5*r.timing.Beat, 300) }
