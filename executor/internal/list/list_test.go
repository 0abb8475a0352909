package list_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/poolhouse/poolhouse/executor/internal/list"
)

type item struct {
	link   list.Link[item]
	number int
}

func TestAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var items [5]item
	var got list.List[item]
	var want []*item
	at := func(i int) *item {
		if i < 0 || i >= len(want) {
			return nil
		}
		return want[i]
	}
	for step := range 1000 {
		it := &items[random.IntN(len(items))]
		if i := slices.Index(want, it); i >= 0 {
			got.Remove(&it.link)
			want = slices.Delete(want, i, i+1)
		} else {
			got.PushBack(&it.link, it)
			want = append(want, it)
		}

		if !slices.Equal(slices.Collect(got.All), want) || got.Len() != len(want) || got.Front() != at(0) || got.Back() != at(len(want)-1) {
			t.Fatalf("step %d: got %v, want %v", step, slices.Collect(got.All), want)
		}
		if it.link.Listed() != slices.Contains(want, it) {
			t.Fatalf("step %d: Listed is %v", step, it.link.Listed())
		}
		for i, it := range want {
			if it.link.Next() != at(i+1) {
				t.Fatalf("step %d: element %d has the wrong successor", step, i)
			}
		}
	}
}

func TestALoopMayRemoveTheCurrentElementAndStopEarly(t *testing.T) {
	var items list.List[item]
	for number := range 4 {
		it := &item{number: number}
		items.PushBack(&it.link, it)
	}
	for it := range items.All {
		if it.number == 2 {
			break
		}
		items.Remove(&it.link)
	}
	if items.Len() != 2 || items.Front().number != 2 {
		t.Errorf("%d are left, from number %d; want 2, from number 2", items.Len(), items.Front().number)
	}
}
