package asynctest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/async/asynctest"
)

func ExampleBind() {
	t := &exampleTest{} // in a test, its *testing.T
	defer t.end()

	pools := asynctest.Bind(t, "email")
	sent := false
	_ = async.Run("email", func() { sent = true }) // the code under test
	pools.Wait()
	fmt.Println(sent)
	// Output: true
}

// A parallel test passes the pools in a context instead of binding them.
func ExampleNew() {
	t := &exampleTest{} // in a test, its *testing.T
	defer t.end()

	pools := asynctest.New(t, "email")
	_ = async.RunContext(pools.Context(), "email", func() error { return errors.New("bounced") })
	fmt.Println(pools.Wait())
	// Output: [bounced]
}

// exampleTest is as much of a test as these examples need.
type exampleTest struct {
	testing.TB
	cleanups []func()
}

func (*exampleTest) Helper()                  {}
func (*exampleTest) Logf(string, ...any)      {}
func (*exampleTest) Context() context.Context { return context.Background() }
func (t *exampleTest) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *exampleTest) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
