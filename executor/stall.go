package executor

import (
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// A task that waits, for room or for other tasks, keeps its worker and its key
// meanwhile. If only such tasks could end one another's waits, they would wait for
// ever. So each such wait is registered here, and a search (deadlock.go) picks one of
// them to act.

// deadlockRecheck is how often a stalled task looks again. Nearly every deadlock is
// found at once, by the last task to join it. A few arise later, as when Max is lowered.
const deadlockRecheck = time.Second

// stall is a wait without a deadline, by a goroutine that runs a task.
type stall struct {
	pool *Pool
	// One of these says what it waits for in that pool.
	waiter *waiter
	joiner *joiner

	over, interrupt <-chan struct{} // either ends it
	cannotFail      bool            // the joiner has failed already, and must wait on all the same
	lookAgain       chan struct{}
}

// stalled is shared by all pools, because the tasks of one can wait for another.
var stalled = struct {
	mu          sync.Mutex // taken before any pool's locks
	byGoroutine map[uint64]*stall
}{byGoroutine: map[uint64]*stall{}}

// wait returns "" when s is over or interrupted. If s is in a deadlock and is
// the one to act, wait returns the reason instead.
func (s *stall) wait(goroutine uint64) (deadlock string) {
	s.lookAgain = make(chan struct{}, 1)
	defer func() {
		stalled.mu.Lock()
		defer stalled.mu.Unlock()
		delete(stalled.byGoroutine, goroutine)
	}()
	for {
		if why := s.mustAct(goroutine); why != "" {
			return why
		}
		select {
		case <-s.over:
			return ""
		case <-s.interrupt:
			return ""
		case <-s.lookAgain:
		case <-time.After(deadlockRecheck):
		}
	}
}

// mustAct counts the goroutine as stalled, unless it returns a reason to act. So the
// others in the deadlock see that it will move, and only one of them acts.
func (s *stall) mustAct(goroutine uint64) (why string) {
	stalled.mu.Lock()
	defer stalled.mu.Unlock()
	stalled.byGoroutine[goroutine] = s

	var search deadlockSearch
	why = search.follow(s)
	for i := 0; why != "" && i < len(search.found); i++ {
		if search.follow(search.found[i]) == "" {
			return ""
		}
	}
	switch {
	case why == "" || !search.reached[goroutine] || search.best == nil: // no deadlock, or one that is for others to end
		return ""
	case search.best != s:
		select {
		case search.best.lookAgain <- struct{}{}:
		default:
		}
		return ""
	}
	delete(stalled.byGoroutine, goroutine)
	return why
}

// taskGoroutine returns the calling goroutine's number if it runs a task of any pool, and else 0.
func taskGoroutine() uint64 {
	if callstack.Tasks() == 0 {
		return 0
	}
	return inspect.Goroutine()
}
