//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"
)

// saboteur causes the faults. Its seed fixes their order, victims, sizes and pauses.
type saboteur struct {
	*cluster
	random *rand.Rand
}

// round causes every kind of fault. One replica is frozen while the others happen,
// and wakes when its tasks have run elsewhere.
func (s saboteur) round() {
	s.pause(time.Second, 2*time.Second)
	frozen := s.victim()
	s.record(longFreeze, frozen.number, func() {
		s.signal(frozen, syscall.SIGSTOP)
		faults := []func(){s.kill, s.terminateAndReplace, s.resize, s.resize, s.freezeBriefly, s.restartDatabase}
		for _, i := range s.random.Perm(len(faults)) {
			s.pause(0, 3*time.Second)
			faults[i]()
		}
		s.await(fmt.Sprintf("the tasks of frozen replica %d to restart", frozen.number), func(h *history) bool {
			return !slices.ContainsFunc(h.runningOn(frozen.number), func(w work) bool {
				return h.runs[w][len(h.runs[w])-1].replica == frozen.number
			})
		})
		s.signal(frozen, syscall.SIGCONT)
	})
	s.serve(frozen)
}

// deploy replaces all but one of the replicas, one at a time.
func (s saboteur) deploy() {
	for range replicas - 1 {
		s.pause(2*time.Second, 4*time.Second)
		s.start(1)
		r := s.withdraw(0)
		s.record(terminate, r.number, func() { s.terminate(r) })
	}
}

func (s saboteur) kill() {
	r := s.victim()
	s.record(kill, r.number, func() {
		s.signal(r, syscall.SIGKILL)
		<-r.exited
	})
	s.replace(r)
}

func (s saboteur) terminateAndReplace() {
	r := s.victim()
	s.record(terminate, r.number, func() { s.terminate(r) })
	s.replace(r)
}

func (s saboteur) resize() {
	r := s.victim()
	workers := smallestPool + s.random.IntN(largestPool-smallestPool+1)
	s.record(resize, r.number, func() { s.check(r.send(command{Resize: workers})) })
	s.serve(r)
}

func (s saboteur) freezeBriefly() {
	r := s.victim()
	s.record(shortFreeze, r.number, func() {
		s.signal(r, syscall.SIGSTOP)
		s.pause(time.Second, 3*time.Second)
		s.signal(r, syscall.SIGCONT)
	})
	s.serve(r)
}

func (s saboteur) restartDatabase() {
	s.record(outage, 0, func() {
		s.check(s.database.Stop())
		s.pause(0, 3*time.Second)
		s.check(s.database.Resume())
	})
}

// victim withdraws a replica. It gives that a moment to become busy, since a fault
// proves little on an idle one.
func (s saboteur) victim() *replica {
	r := s.withdraw(s.random.IntN(len(s.serving))) // only this goroutine changes the list
	limit := time.Now().Add(2 * time.Second)
	s.await("a busy replica", func(h *history) bool { return len(h.runningOn(r.number)) > 1 || time.Now().After(limit) })
	return r
}

func (s saboteur) record(kind faultKind, replica int, cause func()) {
	began := time.Now()
	cause()
	f := fault{kind, replica, began, time.Now()}
	s.locked(func(h *history) { h.faults = append(h.faults, f) })
	s.t.Log(f)
}

func (s saboteur) pause(shortest, longest time.Duration) {
	time.Sleep(shortest + time.Duration(s.random.Int64N(int64(longest-shortest))))
}
