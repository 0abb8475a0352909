package executor

// The queue of plain jobs is a chain of fixed chunks, so that it grows without
// copying and gives memory back as it drains. Its two ends are under different
// locks, and the head reads only slots that catchUp has shown it.

const (
	chunkSize   = 101 // with the link and the allocator's header, just fills 4 KiB
	spareChunks = 16  // a queue that stays within about this many allocates nothing
)

type chunk struct {
	jobs [chunkSize]job
	next *chunk
}

// fifoTail is guarded by gate.mu.
type fifoTail struct {
	chunk  *chunk
	index  int
	pushed uint64
	spares []*chunk
}

func (t *fifoTail) push(j *job) {
	t.chunk.jobs[t.index] = *j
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

func (h *fifoHead) front() *job { return &h.chunk.jobs[h.index] }

func (h *fifoHead) pop() job {
	j := *h.front()
	*h.front() = job{}
	h.popped++
	if h.index++; h.index == chunkSize {
		h.advance()
	}
	return j
}

func (h *fifoHead) advance() {
	empty := h.chunk
	h.chunk, h.index, empty.next = empty.next, 0, nil
	if len(h.spent) < spareChunks {
		h.spent = append(h.spent, empty)
	}
}
