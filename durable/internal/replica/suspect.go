package replica

import (
	"context"
	"fmt"
	"math"
	"slices"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// A task that kills its process takes its neighbours with it, and each of them gets a
// crash on record. So a task with a few crashes is a suspect. After each further crash,
// a replica runs fewer suspects together, until the guilty one is the only one that it
// takes down. Other tasks run beside suspects all along, and are not held up by them.
const (
	crashesToSuspect = 2
	crashesToIsolate = 4
	// A task that is no suspect yet can add two crashes to an isolated one. The third is its own.
	crashesToFail = crashesToIsolate + crashesToSuspect + 1
)

var errKeepsCrashing = fmt.Errorf("its replica died under it %d times, and the last %d times no other task under suspicion was running there",
	crashesToFail, crashesToFail-crashesToIsolate)

// together returns how many suspects a replica may run if one has that many crashes,
// and its pool has that limit.
func together(crashes, limit int) int {
	switch {
	case crashes >= crashesToIsolate:
		return 1
	case crashes > crashesToSuspect:
		return max(2, limit/8)
	}
	return max(4, limit/2)
}

// mostCrashesLocked returns how many a task may have, for the fetcher to start it now.
// The others stay in the store, at the front of the line, for whichever replica has room first.
func (r *Replica) mostCrashesLocked(f *fetcher) int {
	if len(r.suspects) == 0 {
		return math.MaxInt32
	}
	most, wanted := crashesToSuspect-1, len(r.suspects)+1
	for _, allowed := range r.suspects {
		if wanted > allowed {
			return most
		}
	}
	for wanted <= together(most+1, f.demand.Limit) {
		most++
	}
	return most
}

// admitLocked reports whether the claim may run beside the replica's suspects.
func (r *Replica) admitLocked(c *claim) bool {
	if c.Crashes < crashesToSuspect {
		return true
	}
	if c.Crashes > r.mostCrashesLocked(c.fetcher) {
		return false
	}
	r.suspects[c] = together(c.Crashes, c.fetcher.demand.Limit)
	return true
}

// markSuspects records that those among the claims are starting. One that the replica has
// fetched and could not let in has no such mark, and so is not blamed for a crash.
func (r *Replica) markSuspects(claims []*claim) error {
	var marks []storage.Result
	for _, c := range claims {
		if c.Crashes >= crashesToSuspect {
			marks = append(marks, c.Marked(storage.Started))
		}
	}
	if len(marks) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.background, r.timing.Query)
	defer cancel()
	written, err := r.store.Settle(ctx, marks)
	if err != nil {
		return err
	}
	for _, c := range claims {
		if slices.Contains(written, c.ClaimID) {
			r.log.Warn("a stored task starts again after replicas have died under it; fewer such tasks run together after each crash",
				append(fieldsOf(c.Claim), zap.Int("crashes", c.Crashes))...)
		} else if c.Crashes >= crashesToSuspect { // its row is locked, or the claim is lost
			r.mu.Lock()
			r.endLocked(c, c.HandedBack())
			r.mu.Unlock()
		}
	}
	return nil
}

// afterLease returns what becomes of a task whose replica has gone silent.
func afterLease(task storage.Claimed) storage.Result {
	switch {
	case task.Mark == storage.Abandoned:
		return task.Interrupted()
	case task.Crashes >= crashesToSuspect && task.Mark != storage.Started:
		return task.HandedBack()
	case task.Crashes+1 >= crashesToFail:
		return task.Crashed(errKeepsCrashing)
	}
	return task.Crashed(nil)
}
