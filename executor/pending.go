package executor

import (
	"context"
	"iter"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// This file declares what the other packages are being written against. Each
// declaration moves out as it is built.

// Rate limits how often a pool starts attempts. The zero value is no limit.
type Rate struct {
	Tasks int
	Per   time.Duration
	Burst int
}

func After(time.Duration) TaskOption { panic("not built yet") }
func At(time.Time) TaskOption        { panic("not built yet") }
func Retrying(Retry) TaskOption      { panic("not built yet") }
func Attempt(context.Context) int    { panic("not built yet") }
func (p *Pool) Pause()               { panic("not built yet") }
func (p *Pool) Resume()              { panic("not built yet") }

// WithRefusalHandler hears of each submission that the pool refused, with the submitter's context.
func WithRefusalHandler(func(ctx context.Context, task TaskInfo, err error)) Option {
	panic("not built yet")
}

type Group struct{}

func NewGroup(context.Context, *Pool) *Group { panic("not built yet") }
func (*Group) Go(Task, ...TaskOption)        { panic("not built yet") }
func (*Group) Wait() error                   { panic("not built yet") }
func ForEach[T any](context.Context, *Pool, iter.Seq[T], func(context.Context, T) error) error {
	panic("not built yet")
}
func Map[T, R any](context.Context, *Pool, iter.Seq[T], func(context.Context, T) (R, error)) iter.Seq2[R, error] {
	panic("not built yet")
}

func (p inspector) Submit(context.Context, inspect.Submission) (inspect.Handle, error) {
	panic("not built yet")
}
func (p inspector) GiveUpAfter(time.Duration, time.Time) {}
func (p inspector) Snapshot() (Settings, Stats, inspect.Details) {
	return p.Settings(), p.Stats(), p.Details()
}
