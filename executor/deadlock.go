package executor

import (
	"sync"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
	"github.com/poolhouse/poolhouse/executor/internal/list"
	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/inspect"
)

// A task that waits, for room or for other tasks, keeps its worker and its key
// meanwhile. If only such tasks could end one another's waits, they would wait for
// ever. So each such wait is registered here, and a search picks one of
// them to act.

// blockedTask is a wait by a goroutine that runs a task. One with a deadline that its
// caller chose will end by itself, so only Get registers those.
type blockedTask struct {
	pool      *Pool
	goroutine uint64
	// supposed is set for a wait for a key by the task that holds it, if the wait has a deadline
	// or is on another goroutine. Its own search supposes that the task is blocked by it.
	// That is not certain enough for the searches of others, so they do not see it.
	supposed    *taskContext
	hasDeadline bool
	// One of these says what it waits for in that pool.
	waiter  *waiter
	joinSet *joinSet

	over, interrupt <-chan struct{} // either ends it
	cannotFail      bool            // the set has failed already, and must wait on all the same
	givesUp         bool            // it has such a deadline, so nothing need fail to end its deadlock
	lookAgain       chan struct{}
	released        deadlock               // set under blockedTasks.mu by the task that found it
	inPool          list.Link[blockedTask] // guarded by the pool's locks
}

// blockedTasks is shared by all pools, because the tasks of one can wait for another.
var blockedTasks = struct {
	mu          sync.Mutex // taken before any pool's locks
	byGoroutine map[uint64]*blockedTask
}{byGoroutine: map[uint64]*blockedTask{}}

// register notes the goroutine's wait or, with nil, that it has none.
func register(goroutine uint64, b *blockedTask) {
	if b == nil {
		delete(blockedTasks.byGoroutine, goroutine)
	} else {
		blockedTasks.byGoroutine[goroutine] = b
	}
}

// deadlock is what a blocked task must act on. The zero value is none.
type deadlock struct {
	why    string
	remedy remedy
}

func (d deadlock) found() bool { return d.why != "" }

// wait returns no deadlock when b is over or interrupted. It returns one if b is in it,
// and is the one to act.
func (b *blockedTask) wait() deadlock {
	b.lookAgain = make(chan struct{}, 1)
	b.pool.watchBlocked(b)
	defer func() {
		b.pool.forgetBlocked(b)
		blockedTasks.mu.Lock()
		defer blockedTasks.mu.Unlock()
		if blockedTasks.byGoroutine[b.goroutine] == b {
			register(b.goroutine, nil)
		}
	}()
	for {
		if stuck := b.mustAct(); stuck.found() {
			return stuck
		}
		select {
		case <-b.over:
			return deadlock{}
		case <-b.interrupt:
			return deadlock{}
		case <-b.lookAgain:
		}
	}
}

// mustAct counts the goroutine as blocked, unless it returns a deadlock. So the
// others in that see that it will move, and only one of them fails.
func (b *blockedTask) mustAct() deadlock {
	blockedTasks.mu.Lock()
	defer blockedTasks.mu.Unlock()
	if b.supposed != nil {
		defer register(b.goroutine, blockedTasks.byGoroutine[b.goroutine])
	}
	if b.released.found() {
		return b.released
	}
	register(b.goroutine, b)

	search, why := b.findDeadlock(nil)
	switch {
	case why == "":
		return deadlock{}
	case search.best != b && b.supposed == nil:
		chans.Notify(search.best.lookAgain)
		return deadlock{}
	}
	// All that can run a task do so, or the pool would go on one task at a time.
	for _, other := range search.helpers {
		other.released = deadlock{why, runATask}
		register(other.goroutine, nil)
		chans.Notify(other.lookAgain)
	}
	register(b.goroutine, nil)
	return deadlock{why, search.bestRemedy}
}

// taskGoroutine returns the calling goroutine's number if it runs a task of any pool, and else 0.
func taskGoroutine() uint64 {
	if callstack.Tasks() == 0 {
		return 0
	}
	return inspect.Goroutine()
}

// remedy is what a blocked task can do about a deadlock. Higher is better.
type remedy int

const (
	noRemedy    remedy = iota
	failTheWait        // which frees nothing but the task itself
	failTheQueuedTasks
	refuseTheSubmission
	runATask
)

func (b *blockedTask) remedyLocked() remedy {
	switch w := b.waiter; {
	case w != nil && w.mayRunItself && !w.fromOwnTask:
		return runATask
	case w != nil:
		return refuseTheSubmission
	case b.joinSet.nextToHelpLocked() != nil:
		return runATask
	case b.joinSet.queued > 0:
		return failTheQueuedTasks
	case b.cannotFail:
		return noRemedy
	default:
		return failTheWait
	}
}
