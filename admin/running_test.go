package admin

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestQuickTasksCauseNoDump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {}")
		execute(t, h, "email", sleepThenHang(worthAStack-time.Nanosecond))
		time.Sleep(worthAStack - 2*time.Nanosecond)
		getStatus(t, h)
		time.Sleep(2 * time.Nanosecond)
		expectStack(t, h, "admin.hang(")
	})
}

func TestRequestWithoutDetailsCausesNoDump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {}")
		execute(t, h, "email", sleepThenHang(2*worthAStack))
		time.Sleep(worthAStack)
		request(h, http.MethodGet, "/api?details=")
		time.Sleep(2 * worthAStack)
		expectStack(t, h, "admin.hang(")
	})
}

func TestPageSharesTheDumpOfAStuckWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {stuckAfter: 1s}")
		execute(t, h, "email", sleepThenHang(2*time.Second))
		time.Sleep(3 * time.Second)
		expectStack(t, h, "time.Sleep(")
	})
}

func TestRequestsShareADumpUntilTheNextIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {}")
		execute(t, h, "email", sleepThenHang(2*worthAStack))
		time.Sleep(worthAStack)
		expectStack(t, h, "time.Sleep(")

		time.Sleep(5*time.Second - time.Nanosecond)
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

// sleepThenHang has a stack that tells when the dump was taken.
func sleepThenHang(d time.Duration) executor.Task {
	return func(ctx context.Context) error {
		time.Sleep(d)
		return hang(ctx)
	}
}

func expectStack(t *testing.T, h service, call string) {
	t.Helper()
	if stack := getStatus(t, h).Pools[0].Running[0].Stack; !strings.Contains(stack, call) {
		t.Errorf("no %s in the stack %q", call, stack)
	}
}
