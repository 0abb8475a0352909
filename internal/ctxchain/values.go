package ctxchain

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/internal/chans"
)

// values is a copy of a chain's values. It never ends.
type values struct {
	pairs []pair
	rest  context.Context // answers for the other keys; may be nil
}

type pair struct{ key, value any }

func (*values) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*values) Done() <-chan struct{}       { return nil }
func (*values) Err() error                  { return nil }

func (v *values) Value(key any) any {
	if i := v.index(key); i >= 0 {
		return v.pairs[i].value
	}
	if v.rest == nil {
		return nil
	}
	return v.rest.Value(key)
}

func (v *values) index(key any) int {
	return slices.IndexFunc(v.pairs, func(p pair) bool { return p.key == key })
}

// add keeps the first value of each key.
func (v *values) add(key, value any) {
	if v.index(key) < 0 {
		v.pairs = append(v.pairs, pair{key, value})
	}
}

// copyWrappers copies the values that package context's wrappers add to ctx, and returns
// the base beneath them. complete is false if ctx has a wrapper of another kind, which
// may add or hide values.
func copyWrappers(ctx context.Context) (v *values, base context.Context, complete bool) {
	v, complete = new(values), true
	new(walker).walk(ctx, func(layer context.Context, s *shape) {
		switch {
		case s.base != Ordinary:
			base = layer
		case !s.standard:
			complete = false
		case s.key.typ != nil:
			key := s.read(layer, s.key)
			v.add(key, ctx.Value(key))
		}
	})
	return v, base, complete
}

// mostPairs keeps a task that adds a new key at each hop from copying ever more of them.
const mostPairs = 64

// Flatten returns the values of a chain on a task without that task's context. It returns
// nil if the chain has a wrapper whose values cannot be listed.
func Flatten(ctx context.Context) context.Context {
	v, base, complete := copyWrappers(ctx)
	if !complete || len(v.pairs) > mostPairs {
		return nil
	}
	v.rest = base.(Task).SubmitterValues()
	if earlier, ok := v.rest.(*values); ok {
		if len(earlier.pairs) > mostPairs {
			return nil
		}
		for _, p := range earlier.pairs {
			v.add(p.key, p.value)
		}
		v.rest = earlier.rest
	}
	return v
}

// CopyValues returns the values of a recycled chain as they are now. It lacks only those
// that a wrapper from outside package context adds, and those of a second server beneath gin.
func CopyValues(ctx context.Context) context.Context {
	v, base, complete := copyWrappers(ctx)
	if fasthttp, ok := base.(interface{ VisitUserValuesAll(func(key, value any)) }); ok {
		fasthttp.VisitUserValuesAll(func(key, _ any) { v.add(key, ctx.Value(key)) })
	} else if ginCopy := reflect.ValueOf(base).MethodByName("Copy"); ginCopy.IsValid() {
		if gin := ginCopy.Call(nil)[0]; complete && !isOnRecycledRequest(gin) {
			v.rest, _ = reflect.TypeAssert[context.Context](gin)
		} else {
			for _, key := range gin.Elem().FieldByName("Keys").MapKeys() {
				v.add(key.Interface(), ctx.Value(key.Interface()))
			}
		}
	}
	return v
}

// isOnRecycledRequest is true for gin behind another server. Even a copy would ask that one for values.
func isOnRecycledRequest(gin reflect.Value) bool {
	request, _ := reflect.TypeAssert[interface{ Context() context.Context }](gin.Elem().FieldByName("Request"))
	return !reflect.ValueOf(request).IsNil() && BaseOf(request.Context()) == Recycled
}

// Detach returns ctx or, if it is recycled, a context that has its values, ends when it
// does, and never touches it again.
func Detach(ctx context.Context) context.Context {
	if BaseOf(ctx) != Recycled {
		return ctx
	}
	d := &detached{values: CopyValues(ctx), done: ctx.Done()}
	d.deadline, d.hasDeadline = ctx.Deadline()
	return d
}

type detached struct {
	values      context.Context
	done        <-chan struct{}
	deadline    time.Time
	hasDeadline bool
	err         atomic.Pointer[error]
}

func (d *detached) Deadline() (time.Time, bool) { return d.deadline, d.hasDeadline }
func (d *detached) Done() <-chan struct{}       { return d.done }
func (d *detached) Value(key any) any           { return d.values.Value(key) }

// Err goes by the clock, once, since it cannot ask.
func (d *detached) Err() error {
	switch {
	case !chans.IsClosed(d.done):
		return nil
	case d.hasDeadline && !time.Now().Before(d.deadline):
		d.err.CompareAndSwap(nil, &context.DeadlineExceeded)
	default:
		d.err.CompareAndSwap(nil, &context.Canceled)
	}
	return *d.err.Load()
}
