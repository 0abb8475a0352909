package part

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// submitterContext is the context with which a task is submitted in memory. The
// pool gets the submitter's cancellation, which ends a wait for room, and its own
// values, which tell it that one of its tasks is submitting. All other values are
// those that a stored task would get.
type submitterContext struct {
	submitter atomic.Pointer[context.Context]
	values    context.Context
}

func newSubmitterContext(submitter, values context.Context) *submitterContext {
	c := &submitterContext{values: values}
	c.submitter.Store(&submitter)
	return c
}

// forget lets go of the submitter, which the task would otherwise keep in memory.
func (c *submitterContext) forget() { c.submitter.Store(&c.values) }

func (c *submitterContext) Deadline() (time.Time, bool) { return (*c.submitter.Load()).Deadline() }
func (c *submitterContext) Done() <-chan struct{}       { return (*c.submitter.Load()).Done() }
func (c *submitterContext) Err() error                  { return (*c.submitter.Load()).Err() }

var executorPackage = reflect.TypeFor[executor.Pool]().PkgPath()

func (c *submitterContext) Value(key any) any {
	if key != nil && reflect.TypeOf(key).PkgPath() == executorPackage {
		return (*c.submitter.Load()).Value(key)
	}
	return c.values.Value(key)
}
