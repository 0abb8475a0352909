package async_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

var threeItems = slices.Values([]int{1, 2, 3})

func label(ctx context.Context, item int) (string, error) {
	return fmt.Sprint(executor.PoolName(ctx), item), nil
}

func TestGroupsRunOnTheNamedPool(t *testing.T) {
	pools, _ := bindPools(t)
	var sum atomic.Int64
	add := func(ctx context.Context, item int) error { sum.Add(int64(item)); return ctx.Err() }

	group := async.NewGroup(t.Context(), "")
	group.Go(func(ctx context.Context) error { return add(ctx, 10) })
	testkit.NoError(t, group.Wait())
	testkit.Equal(t, "accepted by the default pool", accepted(t, pools, "email"), 1)

	testkit.NoError(t, async.ForEach(t.Context(), "tiny", threeItems, add))
	testkit.Equal(t, "sum", sum.Load(), 16)

	var labels []string
	for text, err := range async.Map(t.Context(), "tiny", threeItems, label) {
		testkit.NoError(t, err)
		labels = append(labels, text)
	}
	testkit.Equal(t, "labels", fmt.Sprint(labels), "[tiny1 tiny2 tiny3]")
}

func TestGroupsWithoutAPoolRunNothingAndSayWhy(t *testing.T) {
	pools, _ := newPools(t)
	for ctx, want := range map[context.Context]error{
		async.WithRegistry(t.Context(), pools): registry.ErrUnknownPool,
		t.Context():                            async.ErrNoRegistry,
	} {
		group := async.NewGroup(ctx, "sms")
		group.Go(func(context.Context) error { t.Error("the group's task ran"); return nil })
		matches(t, group.Wait(), want)

		matches(t, async.ForEach(ctx, "sms", threeItems, func(context.Context, int) error { t.Error("an item ran"); return nil }), want)

		yielded := 0
		for _, err := range async.Map(ctx, "sms", threeItems, label) {
			matches(t, err, want)
			yielded++
		}
		testkit.Equal(t, "pairs from Map", yielded, 1)
	}
}
