package callstack_test

import (
	"testing"

	"github.com/poolhouse/poolhouse/executor/internal/callstack"
)

func nest(mark func(func()), depth int, innermost func()) {
	if depth == 0 {
		innermost()
		return
	}
	mark(func() { nest(mark, depth-1, innermost) })
}

func TestEachMarkIsCountedByItself(t *testing.T) {
	for _, want := range [][2]int{{0, 0}, {1, 0}, {0, 1}, {500, 3}} {
		var got [2]int
		nest(callstack.MarkTask, want[0], func() {
			nest(callstack.MarkDropHandler, want[1], func() { got = [2]int{callstack.Tasks(), callstack.DropHandlers()} })
		})
		if got != want {
			t.Errorf("got %v tasks and drop handlers, want %v", got, want)
		}
	}
}
