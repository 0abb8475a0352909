package registry

import (
	"context"
	"fmt"
	"slices"

	"github.com/poolhouse/poolhouse/internal/extension"
)

// WithCarried stores a value, such as the tenant, with each task of package durable, whose handler
// otherwise sees none of its submitter's values. from gets the submitter's context, and returns "" if
// there is nothing to carry. into puts the value back on the replica that runs the task, before
// decorators and [WithLogFields] see the context. If it panics, the task fails.
//
// The name identifies the value in the store, so each must have its own. A replica without the option
// leaves the value out.
func WithCarried(name string, from func(context.Context) string, into func(context.Context, string) context.Context) Option {
	return option(func(o *extension.Options) {
		o.Carried = append(o.Carried, extension.Carried{Name: name, From: from, Into: into})
	})
}

func checkCarried(all []extension.Carried) error {
	for i, value := range all {
		switch {
		case value.Name == "" || value.From == nil || value.Into == nil:
			return fmt.Errorf("WithCarried(%q) needs a name and two functions that are not nil", value.Name)
		case slices.ContainsFunc(all[:i], func(other extension.Carried) bool { return other.Name == value.Name }):
			return fmt.Errorf("WithCarried(%q) is given twice; give each value its own name", value.Name)
		}
	}
	return nil
}
