package asynctest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/async/asynctest"
)

func mailThenAudit(audited *atomic.Int64) error {
	return async.Run("", func() error {
		time.Sleep(time.Second)
		return async.Run("audit", func() {
			time.Sleep(time.Second)
			audited.Add(1)
		})
	})
}

func TestWaitCoversFollowUpsAndNoTaskIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := asynctest.Bind(t, "email", "audit")
		var audited atomic.Int64
		for range 1500 {
			if err := mailThenAudit(&audited); err != nil {
				t.Fatal(err)
			}
		}
		if failures := pools.Wait(); len(failures) > 0 || audited.Load() != 1500 {
			t.Errorf("%d audited, with the failures %v", audited.Load(), failures)
		}
	})
}

func TestEndOfTheTestDrainsAndThenUnbinds(t *testing.T) {
	var audited atomic.Int64
	synctest.Test(t, func(t *testing.T) {
		asynctest.Bind(t, "email", "audit")
		if err := mailThenAudit(&audited); err != nil {
			t.Fatal(err)
		}
	})
	if err := async.Run("email", func() {}); !errors.Is(err, async.ErrNoRegistry) || audited.Load() != 1 {
		t.Errorf("after the test, %d were audited and Run returned %v", audited.Load(), err)
	}
}

func TestWaitReturnsEachFailureOnce(t *testing.T) {
	pools := asynctest.Bind(t, "email")
	bounced := errors.New("bounced")
	_ = async.Run("email", func() error { return bounced })
	if first, second := pools.Wait(), pools.Wait(); !slices.Equal(first, []error{bounced}) || len(second) > 0 {
		t.Errorf("got %v, then %v", first, second)
	}
}

func TestParallelTestsHavePoolsOfTheirOwn(t *testing.T) {
	for tasks := range uint64(4) {
		t.Run(fmt.Sprint(tasks), func(t *testing.T) {
			t.Parallel()
			pools := asynctest.New(t, "email")
			for range tasks {
				_ = async.RunContext(pools.Context(), "email", func() {})
			}
			pools.Wait()
			if email, err := pools.Registry().Get("email"); err != nil || email.Stats().Succeeded != tasks {
				t.Errorf("want %d tasks to succeed (error: %v)", tasks, err)
			}
		})
	}
}

func TestMistakesFailTheTest(t *testing.T) {
	for want, test := range map[string]func(testing.TB){
		"name the pools":       func(t testing.TB) { asynctest.Bind(t) },
		"found the pool":       func(t testing.TB) { asynctest.Bind(t, "no spaces") },
		"use asynctest.New":    func(t testing.TB) { asynctest.Bind(t, "email"); asynctest.Bind(t, "email") },
		"configuration is nil": func(t testing.TB) { asynctest.BindConfig(t, nil) },
		`unknown pool "emial"; the pools are email`: func(t testing.TB) {
			asynctest.Bind(t, "email")
			_ = async.Run("emial", func() {})
		},
		"panicked: boom": func(t testing.TB) {
			asynctest.Bind(t, "email")
			_ = async.Run("email", func() { panic("boom") })
		},
		"lost work": func(t testing.TB) {
			asynctest.Bind(t, "email")
			_ = async.Run("email", func(ctx context.Context) { <-ctx.Done() })
		},
	} {
		t.Run(want, func(t *testing.T) {
			fake := &failureRecorder{}
			synctest.Test(t, func(t *testing.T) {
				fake.TB = t
				var run sync.WaitGroup
				run.Go(func() { test(fake) })
				run.Wait()
			})
			if len(fake.failures) != 1 || !strings.Contains(fake.failures[0], want) {
				t.Errorf("the test failed with %q", fake.failures)
			}
		})
	}
}

// failureRecorder is a test whose failures do not count.
type failureRecorder struct {
	testing.TB
	failures []string
}

func (r *failureRecorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *failureRecorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *failureRecorder) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }
