package stophook

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"

	"go.uber.org/fx"
)

// List is an application's hooks, as fx keeps them.
//
// fx exports no way to them but a decorator of [fx.Lifecycle]. That would miss the hooks
// outside the fx.Module that lists ours, clash with a decorator of the application's, and
// have fx log us as the caller of every hook. So this type reaches fx's own slice, and is
// the only code that knows of it.
type List struct{ hooks reflect.Value }

// Find takes the Shutdowner too, in case the application has decorated its Lifecycle.
func Find(lc fx.Lifecycle, shutdowner fx.Shutdowner) (List, error) {
	for _, hooks := range []reflect.Value{fieldOf(lc, "hooks"), fieldOf(shutdowner, "app", "lifecycle", "hooks")} {
		if hooks.Kind() == reflect.Slice && has[Func](hooks.Type().Elem(), "OnStop") && has[string](hooks.Type().Elem(), "OnStopName") {
			return List{reflect.NewAt(hooks.Type(), hooks.Addr().UnsafePointer()).Elem()}, nil
		}
	}
	return List{}, fmt.Errorf("poolhouse cannot find the stop hooks in fx %s, so they could close what tasks need; "+
		"use fx 1.24, and decorate at most one of fx.Lifecycle and fx.Shutdowner", fx.Version)
}

// fieldOf follows fields through pointers to structs. It returns the zero Value if one is missing.
func fieldOf[T any](owner T, path ...string) reflect.Value {
	value := reflect.ValueOf(owner)
	for _, name := range path {
		if value.Kind() != reflect.Pointer || value.Elem().Kind() != reflect.Struct {
			return reflect.Value{}
		}
		value = value.Elem().FieldByName(name)
	}
	return value
}

func has[T any](hook reflect.Type, name string) bool {
	if hook.Kind() != reflect.Struct {
		return false
	}
	field, found := hook.FieldByName(name)
	return found && field.Type == reflect.TypeFor[T]()
}

// Len returns the number of hooks so far.
func (l List) Len() int { return l.hooks.Len() }

// Prepend adds a hook that starts before all the others, and so stops after them.
func (l List) Prepend(lc fx.Lifecycle, hook fx.Hook) {
	before := l.Len()
	lc.Append(hook)
	moved := reflect.MakeSlice(l.hooks.Type(), 0, l.Len())
	l.hooks.Set(reflect.AppendSlice(reflect.AppendSlice(moved, l.hooks.Slice(before, l.Len())), l.hooks.Slice(0, before)))
}

// Precede has each stop hook that is not exempt call wait first, with its name and place. The hook
// runs whatever wait returns. Call Precede from a start hook, when the list is complete.
func (l List) Precede(wait func(ctx context.Context, name string, place int) error) {
	for place := range l.Len() {
		hook := l.hooks.Index(place)
		onStop, onStopName := hook.FieldByName("OnStop"), hook.FieldByName("OnStopName")
		stop, _ := reflect.TypeAssert[Func](onStop)
		if stop == nil || isExempt(stop) {
			continue
		}
		if onStopName.String() == "" { // or fx would log the name of the function below
			onStopName.SetString(runtime.FuncForPC(codeOf(stop)).Name() + "()")
		}
		name := onStopName.String()
		onStop.Set(reflect.ValueOf(func(ctx context.Context) error {
			if err := wait(ctx, name, place); err != nil {
				return errors.Join(err, stop(ctx))
			}
			return stop(ctx)
		}))
	}
}
