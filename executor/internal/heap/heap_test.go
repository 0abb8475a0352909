package heap_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/poolhouse/poolhouse/executor/internal/heap"
)

type element struct {
	rank  int64
	order uint64
	slot  heap.Slot
}

func TestTheTopIsAlwaysTheLeast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var h heap.Heap[element]
	var all []*element
	for step := range uint64(6000) {
		if growing := step < 3000; len(all) == 0 || (random.IntN(4) > 0) == growing {
			e := &element{rank: random.Int64N(20) - 10, order: step}
			h.Push(&e.slot, e, e.rank, e.order)
			all = append(all, e)
		} else {
			i := random.IntN(len(all))
			h.Remove(&all[i].slot)
			h.Remove(&all[i].slot) // does nothing
			all = slices.Delete(all, i, i+1)
		}
		var want *element
		if len(all) > 0 {
			want = slices.MinFunc(all, func(a, b *element) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.order, b.order)) })
		}
		if h.Top() != want || h.Len() != len(all) {
			t.Fatalf("step %d: the top of %d is %+v, want %+v of %d", step, h.Len(), h.Top(), want, len(all))
		}
	}
}
