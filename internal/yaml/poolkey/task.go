package poolkey

import (
	"time"

	"github.com/poolhouse/poolhouse/internal/pertask"
)

// Tasks is the key of a pool that holds the keys of single tasks, under their names.
const Tasks = "tasks"

// Task is what a pool's tasks of one name have of their own.
type Task pertask.Own

func (*Task) isTarget() {}

// TaskKeys are the keys of a pool that a task may have too. Each formats as "" where it is not set.
var TaskKeys = newTable(
	forTask(TaskTimeout, func(t *Task) *pertask.Optional[time.Duration] { return &t.Timeout }, timeout),
	forTask(Attempts, func(t *Task) *pertask.Optional[int] { return &t.Attempts }, attempts),
	forTask(Backoff, func(t *Task) *pertask.Optional[time.Duration] { return &t.Backoff }, duration),
	forTask(Multiplier, func(t *Task) *pertask.Optional[float64] { return &t.Multiplier }, multiplier),
	forTask(MaxBackoff, func(t *Task) *pertask.Optional[time.Duration] { return &t.MaxBackoff }, timeout),
	forTask(Jitter, func(t *Task) *pertask.Optional[float64] { return &t.Jitter }, jitter),
)

// forTask declares a task's key with the names of the pool's.
func forTask[T any](ofPool *Key, field func(*Task) *pertask.Optional[T], k kind[T]) *Key {
	return define(ofPool.Name, field, kind[pertask.Optional[T]]{
		parse: func(text string) (pertask.Optional[T], error) {
			value, err := k.parse(text)
			return pertask.Optional[T]{Value: value, IsSet: true}, err
		},
		format: func(o pertask.Optional[T]) string {
			if !o.IsSet {
				return ""
			}
			return k.format(o.Value)
		},
		check: func(o pertask.Optional[T]) error { return k.validate(o.Value) },
		want:  k.want,
	}, ofPool.Aliases...)
}
