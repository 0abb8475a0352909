// Package stophook puts a wait before each stop hook of an fx application.
package stophook

import (
	"context"
	"reflect"
)

// Func is a stop hook.
type Func = func(context.Context) error

// Exempt marks a hook of our own that closes nothing that a task could need. It runs
// without a wait, and does not count as going ahead of the tasks.
func Exempt(stop Func) Func { return exempt(stop).call }

type exempt Func

func (stop exempt) call(ctx context.Context) error { return stop(ctx) }

// isExempt relies on all the values of one method having the same code.
func isExempt(stop Func) bool { return codeOf(stop) == codeOf(Exempt(nil)) }

func codeOf(stop Func) uintptr { return reflect.ValueOf(stop).Pointer() }
