package inspect

import (
	"runtime"
	"strconv"
	"strings"
)

// Goroutine returns the calling goroutine's number, as stack dumps show it.
func Goroutine() uint64 {
	var header [40]byte
	return goroutineOf(string(header[:runtime.Stack(header[:], false)]))
}

// Stacks returns the current stacks of the tasks, by [Task.Goroutine]. It stops
// the world for a time that grows with the number of goroutines, so callers
// ration it.
func Stacks(tasks []Task) map[uint64]string {
	wanted := map[uint64]bool{}
	for _, task := range tasks {
		if task.Goroutine != 0 {
			wanted[task.Goroutine] = true
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	stacks := map[uint64]string{}
	for stack := range strings.SplitSeq(dumpGoroutines(), "\n\n") {
		if id := goroutineOf(stack); wanted[id] {
			stacks[id] = strings.Clone(stack) // lets the dump go
		}
	}
	return stacks
}

func dumpGoroutines() string {
	const typicalStack, largestDump = 4 << 10, 64 << 20
	for size := typicalStack * runtime.NumGoroutine(); ; size *= 2 {
		dump := make([]byte, min(size, largestDump))
		if n := runtime.Stack(dump, true); n < len(dump) || size >= largestDump {
			return string(dump[:n])
		}
	}
}

// goroutineOf reads a stack's first line: "goroutine 7 [running]:".
func goroutineOf(stack string) uint64 {
	number, _, _ := strings.Cut(strings.TrimPrefix(stack, "goroutine "), " ")
	id, _ := strconv.ParseUint(number, 10, 64)
	return id
}
