// Package lasthook lets a module's fx hook start after all of the application's.
//
// fx orders hooks as they are appended, so no module can get behind an fx.Invoke
// that is listed after it. lifecycle.Run can, because it has the whole list.
package lasthook

import "go.uber.org/fx"

// queue holds hooks back until [Option] appends them.
type queue struct{ hooks []fx.Hook }

// Lifecycle stands in for [fx.Lifecycle] among the dependencies of an invocation.
type Lifecycle struct {
	fx.In
	Direct fx.Lifecycle
	Queue  *queue `optional:"true"`
}

// Append puts the hook last if the application has [Option]. Otherwise it appends
// the hook at once.
func (l Lifecycle) Append(hook fx.Hook) {
	if l.Queue == nil {
		l.Direct.Append(hook)
		return
	}
	l.Queue.hooks = append(l.Queue.hooks, hook)
}

// Option appends the hooks that were held back. It must be the last option of [fx.New].
func Option() fx.Option {
	appendHooks := func(q *queue, lifecycle fx.Lifecycle) {
		for _, hook := range q.hooks {
			lifecycle.Append(hook)
		}
	}
	return fx.Options(fx.Supply(&queue{}), fx.Invoke(appendHooks))
}
