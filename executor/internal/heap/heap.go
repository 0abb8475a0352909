// Package heap is a priority queue from which any element can be removed.
package heap

import "slices"

// Slot is where an element keeps its position in one heap. The zero value is in none.
type Slot int32

// Filled reports whether the slot's element is in a heap.
func (s Slot) Filled() bool { return s != 0 }

// Heap has on top the element with the lowest rank and, among equals, the lowest
// order. The zero value is empty.
type Heap[T any] struct{ nodes []node[T] }

// node repeats what its element is ranked by, because the elements of a long
// heap are not in the processor's cache.
type node[T any] struct {
	rank    int64
	order   uint64
	element *T
	slot    *Slot
}

// fanOut makes the heap half as deep as a binary one, where each level costs a write
// to an element's slot. A long priority queue takes two fifths less time than it
// does on container/heap.
const fanOut = 4

// Len returns the number of elements.
func (h *Heap[T]) Len() int { return len(h.nodes) }

// Top returns the first element, or nil.
func (h *Heap[T]) Top() *T {
	if len(h.nodes) == 0 {
		return nil
	}
	return h.nodes[0].element
}

// Push adds element by way of its empty slot.
func (h *Heap[T]) Push(slot *Slot, element *T, rank int64, order uint64) {
	h.nodes = append(h.nodes, node[T]{})
	h.fill(h.Len()-1, node[T]{rank, order, element, slot})
}

// Remove takes out the slot's element. It does nothing if the slot is empty.
func (h *Heap[T]) Remove(slot *Slot) {
	if !slot.Filled() {
		return
	}
	hole, last := int(*slot)-1, h.Len()-1
	*slot = 0
	moved := h.nodes[last]
	h.nodes[last], h.nodes = node[T]{}, h.nodes[:last]
	if hole < last {
		h.fill(hole, moved)
	}
	if cap(h.nodes) > 256 && len(h.nodes) < cap(h.nodes)/4 {
		h.nodes = slices.Clone(h.nodes) // a slice gives memory back only by being copied
	}
}

// All yields the elements in no particular order. The loop must not change the heap.
func (h *Heap[T]) All(yield func(*T) bool) {
	for i := range h.nodes {
		if !yield(h.nodes[i].element) {
			return
		}
	}
}

// fill moves the hole up or down to where n belongs, and puts n there.
func (h *Heap[T]) fill(hole int, n node[T]) {
	for hole > 0 {
		parent := (hole - 1) / fanOut
		if !n.before(&h.nodes[parent]) {
			break
		}
		h.put(hole, h.nodes[parent])
		hole = parent
	}
	for first := hole*fanOut + 1; first < h.Len(); first = hole*fanOut + 1 {
		best := first
		for child := first + 1; child < min(first+fanOut, h.Len()); child++ {
			if h.nodes[child].before(&h.nodes[best]) {
				best = child
			}
		}
		if !h.nodes[best].before(&n) {
			break
		}
		h.put(hole, h.nodes[best])
		hole = best
	}
	h.put(hole, n)
}

func (h *Heap[T]) put(index int, n node[T]) { h.nodes[index], *n.slot = n, Slot(index+1) }

func (n *node[T]) before(other *node[T]) bool {
	return n.rank < other.rank || n.rank == other.rank && n.order < other.order
}
