// Package chans has the two operations on signalling channels that never block.
package chans

// IsClosed reports whether a channel that is only ever closed has been. Nil never is.
func IsClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Notify wakes whoever receives from a channel with a buffer of one. Any number of
// calls before the receiver looks count as one.
func Notify(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
