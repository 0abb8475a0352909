package ctxchain

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

// The servers' contexts are tested in the interop module, which may import them.

type task struct{ context.Context }

func (t *task) SubmitterValues() context.Context { return t.Context }

type (
	embedding  struct{ context.Context }
	onePointer struct{ *embedding }
	named      struct {
		embedding
		other context.Context
	}
	guarded struct {
		context.Context
		mu      sync.Mutex
		current context.Context
	}
)

func TestBaseOfSeesThroughWrappers(t *testing.T) {
	plain, running := context.Background(), &task{context.Background()}
	timed, cancel := context.WithTimeout(context.WithoutCancel(context.WithValue(running, Ordinary, 1)), time.Hour)
	defer cancel()
	cycle := &embedding{}
	cycle.Context = cycle
	for name, c := range map[string]struct {
		ctx  context.Context
		want Base
	}{
		"a test's":                {t.Context(), Ordinary},
		"TODO":                    {context.TODO(), Ordinary},
		"standard wrappers":       {timed, OnTask},
		"an embedded context":     {embedding{timed}, OnTask},
		"an embedded pointer":     {onePointer{&embedding{running}}, OnTask},
		"a nil pointer":           {onePointer{}, Ordinary},
		"a nil wrapper":           {(*named)(nil), Ordinary},
		"a second parent":         {named{embedding{plain}, running}, OnTask},
		"one that may change":     {&named{embedding{plain}, running}, Ordinary},
		"a field that may change": {&guarded{Context: plain, current: running}, Ordinary},
		"embedded beside a mutex": {&guarded{Context: running, mu: sync.Mutex{}}, OnTask},
		"one that holds itself":   {cycle, Ordinary},
	} {
		testkit.Equal(t, name, BaseOf(c.ctx), c.want)
	}
}

// This fails if a version of Go has changed its contexts, which would make each submission slower.
func TestStandardWrappersNeedNoWalker(t *testing.T) {
	timed, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	testkit.Equal(t, "value", wordsOf(context.WithValue(timed, Ordinary, 1)).table, valueTable)
	testkit.Equal(t, "cancel", wordsOf(t.Context()).table, cancelTable)
	testkit.Equal(t, "deadline", wordsOf(timed).table, deadlineTable)
	testkit.Equal(t, "without cancel", wordsOf(context.WithoutCancel(timed)).table, withoutCancelTable)
}

func TestFlattenKeepsTheNewestValueOfEachKey(t *testing.T) {
	type key int
	ctx := context.WithValue(context.Background(), key(0), "request")
	for hop := range 3 {
		ctx = Flatten(context.WithValue(context.WithValue(context.WithValue(&task{ctx}, key(1), "hidden"), key(1), hop), key(2+hop), hop))
	}
	testkit.Equal(t, "values", [3]any{ctx.Value(key(0)), ctx.Value(key(1)), ctx.Value(key(2))}, [3]any{"request", 2, 0})
	testkit.Equal(t, "pairs", len(ctx.(*values).pairs), 4)
	testkit.Equal(t, "under a custom wrapper", Flatten(embedding{&task{ctx}}), nil)
}
