package async_test

import (
	"bytes"
	"context"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/internal/binding"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

func accepted(t *testing.T, pools *registry.Registry, pool string) uint64 {
	t.Helper()
	p, err := pools.Get(pool)
	testkit.NoError(t, err)
	return p.Stats().Accepted
}

func TestWithNoRegistryNothingRunsAndTheLogSaysSo(t *testing.T) {
	var output bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&output)

	synctest.Test(t, func(t *testing.T) {
		// The rate limit belongs to the process, so an earlier run may have used it at this very time.
		_ = async.Run("email", func() {})
		time.Sleep(time.Minute)
		output.Reset()

		for range 100 {
			err := async.Run("email", func() { t.Error("the task ran") })
			matches(t, err, async.ErrNoRegistry)
			testkit.Mentions(t, err, "from the start hook of lifecycle.Module until its drain ends")
		}
		_, err := async.Call(t.Context(), "email", poolName)
		matches(t, err, async.ErrNoRegistry)
	})
	if lines := strings.Count(output.String(), "no registry is bound"); lines != 1 {
		t.Errorf("logged %d lines:\n%s", lines, &output)
	}
}

func TestSecondBindFailsUntilTheFirstIsUndone(t *testing.T) {
	first, _ := newPools(t)
	second, _ := newPools(t)
	unbindFirst, err := async.Bind(first)
	testkit.NoError(t, err)
	_, err = async.Bind(second)
	testkit.Mentions(t, err, "already bound")
	testkit.NoError(t, async.Run("email", func() {}))

	unbindFirst()
	matches(t, async.Run("email", func() {}), async.ErrNoRegistry)
	unbindSecond, err := async.Bind(second)
	testkit.NoError(t, err)
	defer unbindSecond()
	unbindFirst() // must not undo another's Bind
	testkit.NoError(t, async.Run("email", func() {}))

	if a, b := accepted(t, first, "email"), accepted(t, second, "email"); a != 1 || b != 1 {
		t.Errorf("the registries accepted %d and %d tasks, want one each", a, b)
	}
}

func TestBindRefusesNil(t *testing.T) {
	_, err := async.Bind(nil)
	testkit.Mentions(t, err, "nil registry")
}

func TestWithRegistryWinsOverBindAndTasksInheritIt(t *testing.T) {
	global, _ := bindPools(t)
	own, _ := newPools(t)
	testkit.NoError(t, async.RunContext(async.WithRegistry(t.Context(), own), "email", func(ctx context.Context) error {
		_, err := async.Call(ctx, "tiny", poolName)
		return err
	}))
	testkit.NoError(t, own.WaitIdle(t.Context()))
	for _, pool := range own.Names() {
		if a, b := accepted(t, own, pool), accepted(t, global, pool); a != 1 || b != 0 {
			t.Errorf("%s accepted %d tasks in the context's registry and %d in the bound one", pool, a, b)
		}
	}
}

func TestNilRegistryInTheContextDoesNotFallBack(t *testing.T) {
	bindPools(t)
	matches(t, async.RunContext(async.WithRegistry(t.Context(), nil), "email", func() {}), async.ErrNoRegistry)
}

func TestBindReplacesARegistryThatHasBeenShutDown(t *testing.T) {
	first, _ := newPools(t)
	second, _ := newPools(t)
	unbindFirst, err := async.Bind(first)
	testkit.NoError(t, err)
	testkit.NoError(t, first.Drain(t.Context()))
	_, err = async.Bind(second)
	testkit.Mentions(t, err, "already bound") // a drained registry is still open

	testkit.NoError(t, first.Shutdown(t.Context()))
	unbindSecond, err := async.Bind(second)
	testkit.NoError(t, err)
	defer unbindSecond()
	unbindFirst()
	testkit.NoError(t, async.Run("email", func() {}))
	testkit.Equal(t, "accepted", accepted(t, second, "email"), 1)
}

func TestFindChoosesTheRegistryAsRunContextDoes(t *testing.T) {
	testkit.Equal(t, "registry", binding.Find(t.Context()), nil)
	matches(t, binding.Refuse("a task"), async.ErrNoRegistry)

	global, _ := bindPools(t)
	own, _ := newPools(t)
	for ctx, want := range map[context.Context]*registry.Registry{t.Context(): global, async.WithRegistry(t.Context(), own): own} {
		testkit.Equal(t, "registry", binding.Find(ctx), want)
	}
}
