package executor

import "time"

// Retry says how often a task that returns an error is tried, and how long it
// waits in between. The zero value tries once.
type Retry struct {
	// Attempts is the most times that a task runs, the first included.
	Attempts int
	// Backoff is the wait before the second attempt. MaxBackoff caps every wait,
	// unless it is 0.
	Backoff, MaxBackoff time.Duration
	// Multiplier is how many times longer each wait is than the one before; 0 means 1.
	// Jitter varies each wait at random by up to that fraction, either way.
	Multiplier, Jitter float64
}

// Permanent marks an error that no retry can cure. It returns nil for nil.
func Permanent(err error) error { panic("not built yet") }

// RetryAfter asks for the next attempt after exactly that wait. It returns nil for nil.
func RetryAfter(err error, wait time.Duration) error { panic("not built yet") }
