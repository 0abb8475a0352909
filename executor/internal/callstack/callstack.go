// Package callstack tells a goroutine how deeply it is nested in tasks or in drop
// handlers. A context cannot, because users need not pass theirs on.
//
// Asking walks the stack, which takes about a microsecond. Marking costs one call.
package callstack

import "runtime"

// MarkTask calls run, which then counts towards [Tasks].
//
//go:noinline
func MarkTask(run func()) { run() }

// MarkDropHandler calls run, which then counts towards [DropHandlers].
//
//go:noinline
func MarkDropHandler(run func()) { run() }

// Tasks returns how many calls of [MarkTask] the goroutine is inside.
func Tasks() int { return count(taskMark) }

// DropHandlers returns how many calls of [MarkDropHandler] the goroutine is inside.
func DropHandlers() int { return count(dropHandlerMark) }

var taskMark, dropHandlerMark = returnAddress(MarkTask), returnAddress(MarkDropHandler)

// returnAddress returns what a stack shows while it is inside mark.
func returnAddress(mark func(func())) uintptr {
	var address [1]uintptr
	mark(func() { runtime.Callers(2, address[:]) })
	return address[0]
}

func count(mark uintptr) (marks int) {
	var few [64]uintptr
	stack := few[:]
	depth := runtime.Callers(0, stack)
	for depth == len(stack) {
		stack = make([]uintptr, 4*depth)
		depth = runtime.Callers(0, stack)
	}
	for _, address := range stack[:depth] {
		if address == mark {
			marks++
		}
	}
	return marks
}
