//go:build !linux

package sqlite

import "runtime"

// locksAreSeen reports whether another copy of SQLite in this process sees our locks.
// Those of Windows belong to the handle.
var locksAreSeen = func() bool { return runtime.GOOS == "windows" }

func openInAnotherCopy(string) bool { return false }
