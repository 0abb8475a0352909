package queue

import (
	"context"
	"sync/atomic"
)

// Plain jobs wait in a chain of fixed chunks, which grows without copying and gives
// memory back as it drains. Its two ends may be under different locks, because the
// head reads only the jobs that catchUp has shown it.

const (
	chunkSize   = 250 // with the other fields and the allocator's header, a chunk just fits 2 KiB
	spareChunks = 8   // a queue that stays within about this many allocates nothing
)

// chunk holds jobs field by field. A field that none of them uses takes no memory,
// and gives the collector nothing to scan.
type chunk[T any] struct {
	tasks  [chunkSize]func(context.Context) error
	values column[context.Context]
	names  column[string]
	since  column[Time]
	extras column[*T]
	next   *chunk[T]
}

func (c *chunk[T]) put(index int, j *Job[T]) {
	c.tasks[index] = j.Task
	if j.Values != nil {
		c.values.made()[index] = j.Values
	}
	if j.Name != "" {
		c.names.made()[index] = j.Name
	}
	if j.Since != 0 {
		c.since.made()[index] = j.Since
	}
	if j.Extras != nil {
		c.extras.made()[index] = j.Extras
	}
}

func (c *chunk[T]) take(index int, empty *Job[T]) {
	empty.Task, c.tasks[index] = c.tasks[index], nil
	if values := c.values.Load(); values != nil {
		empty.Values, values[index] = values[index], nil
	}
	if names := c.names.Load(); names != nil {
		empty.Name, names[index] = names[index], ""
	}
	if since := c.since.Load(); since != nil {
		empty.Since, since[index] = since[index], 0
	}
	if extras := c.extras.Load(); extras != nil {
		empty.Extras, extras[index] = extras[index], nil
	}
}

// column is made for the first job that needs it. It is atomic because the head
// may be reading the chunk's earlier jobs by then.
type column[F any] struct{ atomic.Pointer[[chunkSize]F] }

func (c *column[F]) made() *[chunkSize]F {
	if c.Load() == nil {
		c.Store(new([chunkSize]F))
	}
	return c.Load()
}

// Tail is where plain jobs enter a queue. One goroutine may push on it while
// another calls any method of the queue but CatchUp.
type Tail[T any] struct {
	chunk  *chunk[T]
	index  int
	pushed uint64
	spares []*chunk[T]
}

// Push adds a plain job, which the queue sees after its next [Queue.CatchUp].
func (t *Tail[T]) Push(j *Job[T]) {
	t.chunk.put(t.index, j)
	t.pushed++
	if t.index++; t.index == chunkSize {
		t.extend()
	}
}

func (t *Tail[T]) extend() {
	if last := len(t.spares) - 1; last >= 0 {
		t.chunk.next, t.spares[last] = t.spares[last], nil
		t.spares = t.spares[:last]
	} else {
		t.chunk.next = new(chunk[T])
	}
	t.chunk, t.index = t.chunk.next, 0
}

// head is where plain jobs leave.
type head[T any] struct {
	tail   *Tail[T]
	chunk  *chunk[T]
	index  int
	popped uint64
	seen   uint64 // tail.pushed at the last catchUp
	spent  []*chunk[T]
}

func (h *head[T]) init(tail *Tail[T]) {
	h.tail, h.chunk = tail, new(chunk[T])
	tail.chunk = h.chunk
}

// catchUp shows the head what was pushed, and returns empty chunks to the tail.
func (h *head[T]) catchUp() {
	h.seen = h.tail.pushed
	if len(h.spent) > 0 {
		wanted := min(len(h.spent), spareChunks-len(h.tail.spares))
		h.tail.spares = append(h.tail.spares, h.spent[:wanted]...)
		clear(h.spent)
		h.spent = h.spent[:0]
	}
}

func (h *head[T]) len() int { return int(h.seen - h.popped) }

// firstSince is the Since of the job that pop would return.
func (h *head[T]) firstSince() Time {
	if since := h.chunk.since.Load(); since != nil {
		return since[h.index]
	}
	return 0
}

func (h *head[T]) pop(empty *Job[T]) {
	h.chunk.take(h.index, empty)
	h.popped++
	if h.index++; h.index == chunkSize {
		h.advance()
	}
}

func (h *head[T]) advance() {
	empty := h.chunk
	h.chunk, h.index, empty.next = empty.next, 0, nil
	if len(h.spent) < spareChunks {
		h.spent = append(h.spent, empty)
	}
}
