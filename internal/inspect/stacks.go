package inspect

import (
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A dump of the stacks stops every goroutine in the process, for a time that grows
// with their number. So all pools and status pages share one ration of dumps.
const (
	// shortestRest is the least time from one dump to the next.
	shortestRest = 5 * time.Second
	// restPerPause lengthens the rest after a slow dump, so that dumps stop the
	// process for at most 1% of the time.
	restPerPause = 100
)

// dump holds the stack of every goroutine at one moment.
type dump struct {
	stacks map[uint64]string
	// The next dump may be taken when this one expires. Both times are on clock.
	taken, expires time.Time
	clock          string
}

// ration holds the latest dump until it expires.
var ration struct {
	sync.Mutex
	latest *dump
}

// Goroutine returns the calling goroutine's number, as stack dumps show it.
func Goroutine() uint64 {
	var header [40]byte
	return goroutineOf(string(header[:runtime.Stack(header[:], false)]))
}

// Creator returns the number of the goroutine that started the calling one, or 0.
func Creator() uint64 {
	_, origin, _ := strings.Cut(string(debug.Stack()), "\ncreated by ")
	origin, _, _ = strings.Cut(origin, "\n")
	_, creator, _ := strings.Cut(origin, " in ")
	return goroutineOf(creator)
}

// Stacks returns the stacks of running tasks, by [Task.Goroutine]. It takes a new
// dump if the ration allows, and otherwise reads the latest one. A task that began
// after that dump gets no stack, because its goroutine was doing something else then.
func Stacks(tasks []Task) map[uint64]string {
	asked := time.Now()
	stacks := map[uint64]string{}
	var latest *dump
	var fresh bool
	for _, task := range tasks {
		if task.Goroutine == 0 {
			continue
		}
		if latest == nil {
			latest, fresh = rationedDump()
		}
		if stack, ok := latest.stacks[task.Goroutine]; ok && (fresh || task.Age > asked.Sub(latest.taken)) {
			stacks[task.Goroutine] = strings.Clone(stack) // a substring would keep the whole dump in memory
		}
	}
	return stacks
}

// rationedDump returns the latest dump, and whether this call took it.
func rationedDump() (latest *dump, fresh bool) {
	clock := callersClock()
	ration.Lock()
	defer ration.Unlock()
	if latest = ration.latest; latest != nil && latest.clock == clock && time.Now().Before(latest.expires) {
		return latest, false
	}
	latest = &dump{stacks: map[uint64]string{}, taken: time.Now(), clock: clock}
	text := dumpGoroutines()
	rest := max(shortestRest, restPerPause*time.Since(latest.taken))
	latest.expires = time.Now().Add(rest)
	for stack := range strings.SplitSeq(text, "\n\n") {
		latest.stacks[goroutineOf(stack)] = stack
	}
	ration.latest = latest
	time.AfterFunc(rest, func() { forget(latest) })
	return latest, true
}

// forget frees an expired dump, which can take many megabytes.
func forget(expired *dump) {
	ration.Lock()
	defer ration.Unlock()
	if ration.latest == expired {
		ration.latest = nil
	}
}

// callersClock tells apart clocks whose times cannot be compared. Each
// testing/synctest bubble has its own, and without this one test would use up the
// ration of the next. It returns the bubble's number, or "" for the real clock.
func callersClock() string {
	var start [128]byte // "goroutine 7 [running, synctest bubble 2]:"
	header, _, _ := strings.Cut(string(start[:runtime.Stack(start[:], false)]), "\n")
	_, bubble, _ := strings.Cut(header, "synctest bubble ")
	return bubble[:len(bubble)-len(strings.TrimLeft(bubble, "0123456789"))]
}

func dumpGoroutines() string {
	const typicalStack, largestDump = 4 << 10, 64 << 20
	for size := typicalStack * runtime.NumGoroutine(); ; size *= 2 {
		buffer := make([]byte, min(size, largestDump))
		if n := runtime.Stack(buffer, true); n < len(buffer) || size >= largestDump {
			return string(buffer[:n])
		}
	}
}

// goroutineOf reads a stack's first line: "goroutine 7 [running]:".
func goroutineOf(stack string) uint64 {
	number, _, _ := strings.Cut(strings.TrimPrefix(stack, "goroutine "), " ")
	id, _ := strconv.ParseUint(number, 10, 64)
	return id
}
