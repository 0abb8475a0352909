package durable_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/poolhouse/poolhouse/async/asynctest"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/durabletest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

type Digest struct {
	Tenant string
	Due    time.Time
}

var SendDigest = durable.Define[Digest]("digests", "send-digest")

type Digests struct {
	// Next returns the tenant's first time after that one, or zero if it wants no more.
	Next func(ctx context.Context, tenant string, after time.Time) (time.Time, error)
	Send func(context.Context, Digest) error
}

// Schedule starts a tenant's chain, or moves it after a change of its settings.
func (d Digests) Schedule(ctx context.Context, tenant string) error {
	due, err := d.Next(ctx, tenant, time.Now())
	if err != nil || due.IsZero() {
		return err
	}
	return SendDigest.Run(ctx, Digest{tenant, due}, durable.Replace(tenant), durable.At(due))
}

func (d Digests) Handle(ctx context.Context, digest Digest) error {
	after := time.Now()
	if after.Before(digest.Due) { // this replica's clock is behind the database's
		after = digest.Due
	}
	due, err := d.Next(ctx, digest.Tenant, after)
	if err != nil || due.IsZero() {
		return err
	}
	untraced := trace.ContextWithSpanContext(ctx, trace.SpanContext{}) // or the chain is one endless trace
	if err := SendDigest.Run(untraced, Digest{digest.Tenant, due}, durable.Unique(digest.Tenant), durable.At(due)); err != nil {
		return err
	}
	return d.Send(ctx, digest)
}

func TestRecipeOfAScheduleForEachTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		ctx, began := t.Context(), time.Now() // midnight
		hours := map[string]*atomic.Int64{"moves": {}, "fails": {}, "leaves": {}}
		attempts := map[string]*seen[int]{"moves": {}, "fails": {}, "leaves": {}}
		digests := Digests{
			Next: func(_ context.Context, tenant string, after time.Time) (time.Time, error) {
				hour := time.Duration(hours[tenant].Load()) * time.Hour
				if hour == 0 {
					return time.Time{}, nil
				}
				return after.Add(-hour).Truncate(day).Add(day + hour), nil
			},
			Send: func(_ context.Context, digest Digest) error {
				attempts[digest.Tenant].add(int(time.Since(began).Hours()))
				if digest.Tenant == "fails" && digest.Due.Sub(began) < day {
					return errors.New("the mail server is down")
				}
				return nil
			},
		}
		bindRecipe(t, SendDigest.Handle(digests.Handle))
		for tenant, hour := range hours {
			hour.Store(7)
			testkit.NoError(t, digests.Schedule(ctx, tenant))
			testkit.NoError(t, digests.Schedule(ctx, tenant))
		}
		time.Sleep(day)
		hours["leaves"].Store(0)
		hours["moves"].Store(9)
		testkit.NoError(t, digests.Schedule(ctx, "moves"))
		time.Sleep(2 * day)

		for tenant, want := range map[string][]int{"moves": {7, 33, 57}, "fails": {7, 7, 7, 31, 55}, "leaves": {7}} {
			if got := attempts[tenant].all(); !slices.Equal(got, want) {
				t.Errorf("%s: attempts in the hours %d, want %d", tenant, got, want)
			}
		}
		var waiting []string
		for info, err := range durable.List(ctx, durable.Filter{State: durable.Delayed}) {
			testkit.NoError(t, err)
			waiting = append(waiting, info.Key)
		}
		testkit.Equal(t, "chains", fmt.Sprint(slices.Sorted(slices.Values(waiting))), "[fails moves]")
	})
}

var (
	BookTrip   = durable.Define[string]("trips", "book")
	SettleTrip = durable.Define[string]("trips", "settle")
)

type Step struct {
	Do, Undo func(ctx context.Context, trip string) error
}

type Steps []Step

func StartTrip(ctx context.Context, trip string) (durable.ID, error) {
	return BookTrip.SubmitAll(ctx, durable.Each([]string{trip}), SettleTrip.Afterwards(trip))
}

func (steps Steps) Book(ctx context.Context, trip string) error {
	done, _, err := durable.Saved[int](ctx)
	for ; err == nil && done < len(steps); done++ {
		if err = steps[done].Do(ctx, trip); err == nil {
			err = durable.Save(ctx, done+1)
		}
	}
	return err
}

func (steps Steps) Settle(ctx context.Context, trip string) error {
	if durable.Current(ctx).Batch.Finished == 1 {
		return nil
	}
	undone, _, err := durable.Saved[int](ctx)
	for ; err == nil && undone < len(steps); undone++ {
		if err = steps[len(steps)-1-undone].Undo(ctx, trip); err == nil {
			err = durable.Save(ctx, undone+1)
		}
	}
	return err
}

func TestRecipeOfStepsWithCompensation(t *testing.T) {
	for name, test := range map[string]struct {
		failures map[string]int
		calls    string
		state    durable.State
	}{
		"a retry resumes":          {map[string]int{"+hotel": 1}, "+flight +hotel +hotel +car", durable.Finished},
		"a failure is undone":      {map[string]int{"+hotel": 3}, "+flight +hotel +hotel +hotel -car -hotel -flight", durable.Failed},
		"the undoing resumes, too": {map[string]int{"+flight": 3, "-hotel": 1}, "+flight +flight +flight -car -hotel -hotel -flight", durable.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls seen[string]
				call := func(name string) func(context.Context, string) error {
					return func(context.Context, string) error {
						calls.add(name)
						if strings.Count(fmt.Sprint(calls.all()), name) <= test.failures[name] {
							return errors.New("no answer")
						}
						return nil
					}
				}
				var steps Steps
				for _, name := range []string{"flight", "hotel", "car"} {
					steps = append(steps, Step{call("+" + name), call("-" + name)})
				}
				pools := bindRecipe(t, BookTrip.Handle(steps.Book), SettleTrip.Handle(steps.Settle))
				id, err := StartTrip(t.Context(), "trip-1")
				testkit.NoError(t, err)
				pools.Wait()

				testkit.Equal(t, "calls", strings.Join(calls.all(), " "), test.calls)
				info, err := durable.Lookup(t.Context(), id)
				testkit.NoError(t, err)
				testkit.Equal(t, "state", info.State, test.state)
			})
		})
	}
}

func TestRecipesInTheManualAreThoseOfThisFile(t *testing.T) {
	source, err := os.ReadFile("recipes_test.go")
	testkit.NoError(t, err)
	for _, block := range recipeBlocks(t, "go") {
		if !strings.Contains(string(source), block) {
			t.Errorf("this block of docs/recipes.md is not in recipes_test.go:\n%s", block)
		}
	}
}

// bindRecipe runs the handlers under the page's own YAML.
func bindRecipe(t *testing.T, handlers ...durable.Handler) *asynctest.Pools {
	cfg, err := config.Parse([]byte(recipeBlocks(t, "yaml")[0]))
	testkit.NoError(t, err)
	return durabletest.Handle(t, asynctest.BindConfig(t, cfg), handlers...)
}

func recipeBlocks(t *testing.T, language string) (blocks []string) {
	page, err := os.ReadFile("../docs/recipes.md")
	testkit.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, string(match[1]))
	}
	if len(blocks) == 0 {
		t.Fatalf("docs/recipes.md has no block of %s", language)
	}
	return blocks
}
