package executor

import (
	"context"
	"sync/atomic"
)

// The queue of plain jobs is a chain of fixed chunks, so that it grows without
// copying and gives memory back as it drains. Its two ends are under different
// locks, and the head reads only slots that catchUp has shown it.

const (
	chunkSize   = 251 // with the links and the allocator's header, just fills 2 KiB
	spareChunks = 8   // a queue that stays within about this many allocates nothing
)

// chunk holds jobs field by field, so that a field that none of them uses takes
// no memory, and gives the collector nothing to scan.
type chunk struct {
	tasks    [chunkSize]Task
	values   column[context.Context]
	queuedAt column[instant]
	tickets  column[*ticket]
	next     *chunk
}

func (c *chunk) put(index int, j *job) {
	c.tasks[index] = j.task
	if j.values != nil {
		c.values.made()[index] = j.values
	}
	if j.queuedAt != 0 {
		c.queuedAt.made()[index] = j.queuedAt
	}
	if j.ticket != nil {
		c.tickets.made()[index] = j.ticket
	}
}

func (c *chunk) take(index int, empty *job) {
	empty.task, c.tasks[index] = c.tasks[index], nil
	c.values.move(index, &empty.values)
	c.queuedAt.move(index, &empty.queuedAt)
	c.tickets.move(index, &empty.ticket)
}

// column is made for the first job that needs it. It is atomic because the head
// may be reading the chunk's earlier jobs by then.
type column[T any] struct{ atomic.Pointer[[chunkSize]T] }

func (c *column[T]) made() *[chunkSize]T {
	if c.Load() == nil {
		c.Store(new([chunkSize]T))
	}
	return c.Load()
}

func (c *column[T]) move(index int, to *T) {
	if slots := c.Load(); slots != nil {
		var zero T
		*to, slots[index] = slots[index], zero
	}
}

// fifoTail is guarded by gate.mu.
type fifoTail struct {
	chunk  *chunk
	index  int
	pushed uint64
	spares []*chunk
}

func (t *fifoTail) push(j *job) {
	t.chunk.put(t.index, j)
	t.pushed++
	if t.index++; t.index == chunkSize {
		t.extend()
	}
}

func (t *fifoTail) extend() {
	if last := len(t.spares) - 1; last >= 0 {
		t.chunk.next, t.spares[last] = t.spares[last], nil
		t.spares = t.spares[:last]
	} else {
		t.chunk.next = new(chunk)
	}
	t.chunk, t.index = t.chunk.next, 0
}

// fifoHead is guarded by Pool.mu.
type fifoHead struct {
	tail   *fifoTail
	chunk  *chunk
	index  int
	popped uint64
	seen   uint64 // tail.pushed at the last catchUp
	spent  []*chunk
}

func (h *fifoHead) init(tail *fifoTail) {
	h.tail, h.chunk = tail, new(chunk)
	tail.chunk = h.chunk
}

// catchUp shows the head what was pushed, and returns empty chunks to the tail.
// It needs both locks.
func (h *fifoHead) catchUp() {
	h.seen = h.tail.pushed
	if len(h.spent) > 0 {
		wanted := min(len(h.spent), spareChunks-len(h.tail.spares))
		h.tail.spares = append(h.tail.spares, h.spent[:wanted]...)
		clear(h.spent)
		h.spent = h.spent[:0]
	}
}

func (h *fifoHead) len() int { return int(h.seen - h.popped) }

// oldestQueuedAt is the queuedAt of the job that pop would return.
func (h *fifoHead) oldestQueuedAt() instant {
	if slots := h.chunk.queuedAt.Load(); slots != nil {
		return slots[h.index]
	}
	return 0
}

func (h *fifoHead) pop(empty *job) {
	h.chunk.take(h.index, empty)
	h.popped++
	if h.index++; h.index == chunkSize {
		h.advance()
	}
}

func (h *fifoHead) advance() {
	empty := h.chunk
	h.chunk, h.index, empty.next = empty.next, 0, nil
	if len(h.spent) < spareChunks {
		h.spent = append(h.spent, empty)
	}
}
