package durable

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/propagation"

	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
)

// This file takes a submitter's trace and carried values to its task.

// w3c is not the global propagator, because a stored task must open in any later process.
var w3c propagation.TraceContext

func (s *source) valuesOf(submitter context.Context) (trace, carried map[string]string) {
	trace, carried = map[string]string{}, map[string]string{}
	w3c.Inject(submitter, propagation.MapCarrier(trace))
	for _, value := range inside.Of(s.pools).Options().Carried {
		if text := value.From(submitter); text != "" {
			carried[value.Name] = text
		}
	}
	return trace, carried
}

// taskContext is a [replica.TaskContext].
func (s *source) taskContext(trace, carried map[string]string) (ctx context.Context, err error) {
	ctx = w3c.Extract(s.blank, propagation.MapCarrier(trace))
	for _, value := range inside.Of(s.pools).Options().Carried {
		if text, found := carried[value.Name]; found {
			err = errors.Join(err, putBack(&ctx, value, text))
		}
	}
	return ctx, err
}

func putBack(ctx *context.Context, value extension.Carried, text string) (err error) {
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("WithCarried(%q) panicked: %v", value.Name, crash)
		}
	}()
	with := value.Into(*ctx, text)
	if with == nil {
		return fmt.Errorf("WithCarried(%q) returned a nil context", value.Name)
	}
	*ctx = context.WithoutCancel(with)
	return nil
}
