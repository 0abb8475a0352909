package queue_test

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/executor/internal/queue"
)

// extras leads from a job back to its entry.
type extras struct {
	queue.Entry[extras]
	keyed bool
}

// line is a queue whose jobs are known by name.
type line struct {
	queue.Queue[extras]
	tail    queue.Tail[extras]
	readied []string
}

func newLine(order queue.Order) *line {
	l := new(line)
	l.Init(order, &l.tail, func(e *queue.Entry[extras], ready bool) {
		if ready {
			l.readied = append(l.readied, e.Job.Name)
		}
	}, func(*queue.Entry[extras]) {})
	return l
}

// spec describes a job that has an entry.
type spec struct {
	key      string
	priority int
	class    queue.Class
	due      queue.Time
}

func (l *line) addPlain(name string) {
	l.tail.Push(&queue.Job[extras]{Name: name})
	l.CatchUp()
}

func (l *line) add(name string, s spec) *extras {
	t := &extras{keyed: s.key != ""}
	t.Watched = true
	t.Job, t.Priority, t.Class = queue.Job[extras]{Name: name, Since: s.due, Extras: t}, s.priority, s.class
	t.Shield = map[queue.Class]queue.Shield{queue.Retry: queue.NotEvicted, queue.Stored: queue.Kept}[s.class]
	if t.keyed {
		l.ClaimKey(&t.Entry, queue.Key{Text: s.key})
	}
	if s.due != 0 {
		l.Delay(&t.Entry)
	} else {
		l.Push(&t.Entry)
	}
	return t
}

// take removes jobs for as long as next gives one, and ends each at once.
func (l *line) take(next func() (queue.Job[extras], bool)) string {
	var names []string
	for job, ok := next(); ok; job, ok = next() {
		if names = append(names, job.Name); job.Extras != nil && job.Extras.keyed {
			l.ReleaseKey(&job.Extras.Entry)
		}
	}
	return strings.Join(names, " ")
}

func (l *line) takeWhile(more func() bool, pop func() queue.Job[extras]) string {
	return l.take(func() (job queue.Job[extras], ok bool) {
		if ok = more(); ok {
			job = pop()
		}
		return job, ok
	})
}

func (l *line) runAll() string { return l.takeWhile(l.HasReady, l.Pop) }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestJobsLeaveInTheQueuesOrder(t *testing.T) {
	for order, want := range map[queue.Order]string{queue.FIFO: "a b c d", queue.LIFO: "d c b a", queue.ByPriority: "c a d b"} {
		l := newLine(order)
		l.add("a", spec{})
		l.add("b", spec{priority: math.MinInt})
		l.add("c", spec{priority: math.MaxInt})
		l.add("d", spec{})
		equal(t, "order", l.runAll(), want)
	}
}

func TestPlainJobsAndEntriesKeepTheirOrderAcrossChunks(t *testing.T) {
	l := newLine(queue.FIFO)
	for range 3 { // later rounds reuse the chunks
		var want []string
		for i := range 3000 {
			if want = append(want, strconv.Itoa(i)); i%7 == 3 {
				l.add(want[i], spec{})
			} else {
				l.addPlain(want[i])
			}
		}
		equal(t, "length", l.Len(), 3000)
		equal(t, "order", l.runAll(), strings.Join(want, " "))
	}
}

func TestTheQueueSeesItsTailOnlyAfterCatchingUp(t *testing.T) {
	l := newLine(queue.FIFO)
	l.tail.Push(&queue.Job[extras]{Name: "a"})
	equal(t, "before", l.HasReady(), false)
	l.CatchUp()
	equal(t, "after", l.HasReady(), true)
}

func TestAKeyIsHeldFromItsClaimToItsRelease(t *testing.T) {
	l := newLine(queue.FIFO)
	first := l.add("k1", spec{key: "k"})
	l.add("k2", spec{key: "k"})
	l.add("k3", spec{key: "k"})
	l.addPlain("plain")
	equal(t, "the first to run", l.Pop().Name, "k1")
	total, busiest, most := l.BehindKeys()
	equal(t, "behind keys", [4]string{strconv.Itoa(total), busiest, strconv.Itoa(most), strconv.Itoa(l.QueuedWithKey(queue.Key{Text: "k"}))}, [4]string{"2", "k", "2", "2"})

	first.Job, first.Class = queue.Job[extras]{Name: "k1", Since: 5, Extras: first}, queue.Retry
	l.Delay(&first.Entry)
	equal(t, "while its retry waits", l.runAll(), "plain")
	l.addPlain("later")
	l.Advance(5)
	equal(t, "then", l.runAll(), "later k1 k2 k3")
	equal(t, "made ready", strings.Join(l.readied, " "), "k1 k1 k2 k3")
	equal(t, "busy at the end", l.IsBusy(queue.Key{Text: "k"}), false)
}

func TestDelayedJobsJoinTheLineWhenDue(t *testing.T) {
	l := newLine(queue.FIFO)
	l.add("late", spec{due: 9})
	l.add("a", spec{due: 5})
	l.add("b", spec{due: 5})
	l.Remove(&l.add("removed", spec{due: 1}).Entry)
	equal(t, "next due", l.NextDue(), 5)
	equal(t, "not due before 9", len(l.DelayedWhere(func(e *queue.Entry[extras]) bool { return e.Job.Since >= 9 })), 1)
	l.Advance(4)
	l.addPlain("plain")
	l.Advance(8)
	equal(t, "order", l.runAll(), "plain a b")
	equal(t, "left", [2]int{l.Len(), l.Delayed()}, [2]int{1, 1})
}

func mixed() *line {
	l := newLine(queue.FIFO)
	l.add("stored", spec{class: queue.Stored})
	l.add("retry", spec{class: queue.Retry})
	l.add("delayed", spec{due: 9, key: "k"})
	l.addPlain("plain")
	l.add("keyed", spec{key: "k"})
	l.add("last", spec{})
	return l
}

func TestEachWayOfLeavingTakesOnlyItsOwnJobs(t *testing.T) {
	l := mixed()
	equal(t, "evicted", l.take(func() (queue.Job[extras], bool) { return l.Evict(0) }), "plain keyed last")
	l = mixed()
	equal(t, "evicted by key", l.take(func() (queue.Job[extras], bool) { return l.EvictWithKey(queue.Key{Text: "k"}) }), "keyed")
	l = mixed()
	equal(t, "expired", l.takeWhile(func() bool { return l.OldestExpirable() != queue.Never }, l.Expire), "retry plain keyed last")
	l = mixed()
	equal(t, "emptied", l.takeWhile(func() bool { return l.Len() > 0 }, l.PopAny), "stored retry plain delayed keyed last")
}

func TestByPriorityEvictsOnlyWhatTheNewcomerOutranks(t *testing.T) {
	l := newLine(queue.ByPriority)
	for i, priority := range []int{1, 5, 1, 3} {
		l.add(strconv.Itoa(i), spec{priority: priority})
	}
	equal(t, "evicted", l.take(func() (queue.Job[extras], bool) { return l.Evict(3) }), "2 0")
	l.add("new", spec{priority: 2})
	equal(t, "evicted later", l.take(func() (queue.Job[extras], bool) { return l.Evict(4) }), "new 3")
}
