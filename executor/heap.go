package executor

import (
	"container/heap"
	"slices"
)

// ticketHeap has on top the ticket that runs first or, if reversed, last.
type ticketHeap struct {
	tickets  []*ticket
	reversed bool
}

func (h *ticketHeap) top() *ticket { return h.tickets[0] }

func (h *ticketHeap) removeIfPresent(t *ticket) {
	if index := *h.indexOf(t); index > 0 {
		heap.Remove(h, index-1)
	}
}

func (h *ticketHeap) indexOf(t *ticket) *int {
	if h.reversed {
		return &t.heapIndex[1]
	}
	return &t.heapIndex[0]
}

func (h *ticketHeap) Len() int { return len(h.tickets) }

func (h *ticketHeap) Less(i, j int) bool {
	a, b := h.tickets[i], h.tickets[j]
	if h.reversed {
		a, b = b, a
	}
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	return a.arrival < b.arrival
}

func (h *ticketHeap) Swap(i, j int) {
	h.tickets[i], h.tickets[j] = h.tickets[j], h.tickets[i]
	*h.indexOf(h.tickets[i]), *h.indexOf(h.tickets[j]) = i+1, j+1
}

func (h *ticketHeap) Push(element any) {
	t := element.(*ticket)
	h.tickets = append(h.tickets, t)
	*h.indexOf(t) = len(h.tickets)
}

func (h *ticketHeap) Pop() any {
	last := len(h.tickets) - 1
	t := h.tickets[last]
	h.tickets[last], h.tickets = nil, h.tickets[:last]
	*h.indexOf(t) = 0
	if oversized(len(h.tickets), cap(h.tickets)) {
		h.tickets = slices.Clone(h.tickets)
	}
	return t
}

// oversized reports whether a collection has shrunk enough to be worth copying,
// which is the only way that slices and maps give memory back.
func oversized(length, capacity int) bool { return capacity > 256 && length < capacity/4 }
