package schedule

import (
	"slices"
	"time"
)

// firedSpans remembers which times of the wall clock a schedule has fired for, so
// that none fires again when the clock is set back. While the clock runs normally
// there is one span. The last firing alone would not do: after a brief step into
// the far future, it would silence the schedule until then.
type firedSpans []span

type span struct{ first, last time.Time }

const mostSpans = 16

// add notes a firing that was planned from the time previous. If that is the end of
// the last span, the span grows. Otherwise the clock jumped or the schedule changed,
// and another span begins.
func (f *firedSpans) add(previous, due time.Time) {
	spans := *f
	if n := len(spans); n > 0 && spans[n-1].last.Equal(previous) {
		spans[n-1].last = due
		return
	}
	if len(spans) == mostSpans {
		*f = slices.Delete(spans, 0, 1)
	}
	*f = append(*f, span{due, due})
}

func (f firedSpans) index(t time.Time) int {
	return slices.IndexFunc(f, func(s span) bool { return !t.Before(s.first) && !t.After(s.last) })
}

func (f firedSpans) contains(t time.Time) bool { return f.index(t) >= 0 }

// firstUnfired returns the first firing after that time that is in no span.
func (f firedSpans) firstUnfired(t timing, from time.Time) time.Time {
	next := t.after(from)
	for f.contains(next) {
		next = t.after(f[f.index(next)].last)
	}
	return next
}
