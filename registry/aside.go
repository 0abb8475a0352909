package registry

import (
	"sync"
	"time"
)

// The user's logger may stall or panic, and that must not cost the drain its
// deadline or its work. So whatever may log runs on another goroutine, and the
// drain waits for it between these two lengths of time.
const (
	shortestLoggerWait = 100 * time.Millisecond
	longestLoggerWait  = 5 * time.Second
)

// aside makes each call on a goroutine of its own. The channel closes when all have returned.
func aside(calls ...func()) <-chan struct{} {
	var running sync.WaitGroup
	for _, call := range calls {
		running.Go(func() { survive(call) })
	}
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()
	return done
}

// survive ignores a panic, since a broken logger leaves nowhere to report it.
func survive(call func()) {
	defer func() { _ = recover() }()
	call()
}

// awaitLogger waits for half of the time that the drain has left. It waits briefly
// even if there is none, because the process may exit as soon as the drain returns.
func (d *drain) awaitLogger(done <-chan struct{}) {
	wait := min(d.limit.halfLeft(time.Now(), longestLoggerWait), longestLoggerWait)
	select {
	case <-done:
		return
	case <-time.After(wait - shortestLoggerWait):
	case <-d.ctx.Done():
	}
	awaitBriefly(done)
}

func awaitBriefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(shortestLoggerWait):
	}
}
