package executor

import "sync/atomic"

// The queue of plain jobs is a chain of fixed chunks, so that it grows without
// copying and gives memory back as it drains. Its two ends are under different
// locks, and the head reads only slots that catchUp has shown it.

const (
	chunkSize   = 253 // with the links and the allocator's header, just fills 2 KiB
	spareChunks = 8   // a queue that stays within about this many allocates nothing
)

type chunk struct {
	tasks [chunkSize]Task
	// Made for the first job that has any, so the simplest job takes one word.
	// Atomic, because the head may be reading earlier slots by then.
	extras atomic.Pointer[[chunkSize]extras]
	next   *chunk
}

func (c *chunk) put(index int, j *job) {
	c.tasks[index] = j.task
	if j.values == nil && j.queuedAt == 0 && j.ticket == nil {
		return
	}
	all := c.extras.Load()
	if all == nil {
		all = new([chunkSize]extras)
		c.extras.Store(all)
	}
	all[index] = j.extras
}

func (c *chunk) take(index int, empty *job) {
	empty.task, c.tasks[index] = c.tasks[index], nil
	if all := c.extras.Load(); all != nil {
		empty.extras, all[index] = all[index], extras{}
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
	if all := h.chunk.extras.Load(); all != nil {
		return all[h.index].queuedAt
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
