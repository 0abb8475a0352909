package inside

import (
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// Tasks is what a drain waits for on one pool: all of its tasks, or those of one source.
type Tasks interface {
	// BeginDrain closes the tasks' Stopping channel, and starts their clock at since.
	// The pool stays open.
	BeginDrain(since time.Time)
	// GiveUpAfter says when the tasks would be stopped: once their clock has run for
	// wait, and at deadline at the latest. From now on, a task that could not start
	// before then is given up at once. A zero deadline turns that off again.
	GiveUpAfter(wait time.Duration, deadline time.Time)
	// Activity tells whether there is work.
	Activity() Activity
	// Stop cancels the tasks, and returns what that lost, which leaves out stored
	// tasks. It waits for no handler, and calls none on the caller.
	Stop() Loss
}

// Activity is what a drain needs to know of its [Tasks].
type Activity struct {
	// Idle is true when all have ended, and their handlers have returned.
	Idle bool
	// Since is when their clock started. A pool's restarts with each task that it accepts.
	Since time.Time

	// The rest is for a whole pool only.

	// Accepted rises with each new task. A pool that was idle stays so until it changes.
	Accepted uint64
	// Reporting counts the tasks that were dropped or given up, and whose handlers
	// have not returned yet.
	Reporting int
	// GivenUp is all that GiveUpAfter has cost so far, the sources' tasks included.
	GivenUp Loss
	// InTerminatedHook is true while the user's hook holds up termination.
	InTerminatedHook bool
}

// Loss is work that a pool gave up because it was stopping.
type Loss struct {
	// Dropped tasks never ran. Retries had failed, and were waiting for another attempt.
	Dropped, Retries int
	// Cancelled tasks were under way. The oldest is first.
	Cancelled []inspect.Task
}
