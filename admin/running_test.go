package admin

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestQuickTasksCauseNoDump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {}")
		execute(t, h, "email", hang)
		time.Sleep(worthAStack - time.Nanosecond)
		if stack := getStatus(t, h).Pools[0].Running[0].Stack; stack != "" || !h.stacks.taken.IsZero() {
			t.Errorf("a dump was taken: %s", stack)
		}
		time.Sleep(time.Nanosecond)
		expectStack(t, h, "admin.hang(")
	})
}

func TestRequestsShareADumpUntilTheNextIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {}")
		execute(t, h, "email", func(ctx context.Context) error {
			time.Sleep(2 * worthAStack)
			return hang(ctx)
		})
		time.Sleep(worthAStack)
		expectStack(t, h, "time.Sleep(")

		time.Sleep(shortestRest - time.Nanosecond)
		var pages sync.WaitGroup
		for range 10 {
			pages.Go(func() { expectStack(t, h, "time.Sleep(") })
		}
		pages.Wait()

		time.Sleep(time.Nanosecond)
		expectStack(t, h, "admin.hang(")
	})
}

func TestTaskNeverGetsTheStackOfItsWorkersPreviousTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {core: 1}")
		execute(t, h, "email", sleep(2*worthAStack))
		execute(t, h, "email", hang)
		time.Sleep(worthAStack)
		expectStack(t, h, "time.Sleep(")

		time.Sleep(3 * worthAStack)
		if stack := getStatus(t, h).Pools[0].Running[0].Stack; stack != "" {
			t.Errorf("the second task has this stack:\n%s", stack)
		}
	})
}

func TestTaskOnItsCallerHasAStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {core: 1, queueCapacity: 0, policy: caller-runs}")
		execute(t, h, "email", sleep(time.Second))
		go func() { _ = must(h.pools.Get("email")).Execute(t.Context(), hang) }()
		time.Sleep(time.Minute)
		expectStack(t, h, "admin.hang(")
	})
}

func expectStack(t *testing.T, h *Handler, call string) {
	t.Helper()
	if stack := getStatus(t, h).Pools[0].Running[0].Stack; !strings.Contains(stack, call) {
		t.Errorf("no %s in the stack %q", call, stack)
	}
}
