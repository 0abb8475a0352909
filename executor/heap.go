package executor

import "slices"

// ticketHeap has on top the ticket that runs first or, if reversed, last.
type ticketHeap struct {
	entries  []heapEntry
	reversed bool
}

// heapEntry repeats what it is ranked by, since the tickets of a long queue
// are not in the processor's cache.
type heapEntry struct {
	priority int
	arrival  uint64
	ticket   *ticket
	index    *int // the ticket's note of where this entry is, plus 1
}

// heapFanOut makes the heap half as deep as a binary one. Each level costs a
// write to a ticket.
const heapFanOut = 4

func (h *ticketHeap) len() int { return len(h.entries) }

func (h *ticketHeap) top() *ticket { return h.entries[0].ticket }

func (h *ticketHeap) push(t *ticket) {
	h.entries = append(h.entries, heapEntry{})
	h.fill(h.len()-1, heapEntry{t.priority, t.arrival, t, h.indexOf(t)})
}

func (h *ticketHeap) removeIfPresent(t *ticket) {
	hole, last := *h.indexOf(t)-1, h.len()-1
	if hole < 0 {
		return
	}
	*h.indexOf(t) = 0
	moved := h.entries[last]
	h.entries[last], h.entries = heapEntry{}, h.entries[:last]
	if hole < last {
		h.fill(hole, moved)
	}
	if oversized(len(h.entries), cap(h.entries)) {
		h.entries = slices.Clone(h.entries)
	}
}

// fill moves the hole up or down to where e belongs, and puts e there.
func (h *ticketHeap) fill(hole int, e heapEntry) {
	for hole > 0 {
		parent := (hole - 1) / heapFanOut
		if !h.above(&e, &h.entries[parent]) {
			break
		}
		h.put(hole, h.entries[parent])
		hole = parent
	}
	for first := hole*heapFanOut + 1; first < h.len(); first = hole*heapFanOut + 1 {
		best := first
		for child := first + 1; child < min(first+heapFanOut, h.len()); child++ {
			if h.above(&h.entries[child], &h.entries[best]) {
				best = child
			}
		}
		if !h.above(&h.entries[best], &e) {
			break
		}
		h.put(hole, h.entries[best])
		hole = best
	}
	h.put(hole, e)
}

func (h *ticketHeap) put(index int, e heapEntry) { h.entries[index], *e.index = e, index+1 }

func (h *ticketHeap) above(a, b *heapEntry) bool {
	runsFirst := a.priority > b.priority || a.priority == b.priority && a.arrival < b.arrival
	return runsFirst != h.reversed
}

func (h *ticketHeap) indexOf(t *ticket) *int {
	if h.reversed {
		return &t.heapIndex[1]
	}
	return &t.heapIndex[0]
}

// oversized reports whether a collection has shrunk enough to be worth copying,
// which is the only way that slices and maps give memory back.
func oversized(length, capacity int) bool { return capacity > 256 && length < capacity/4 }
