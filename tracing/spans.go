package tracing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/inside"
)

const (
	poolKey    attribute.Key = "poolhouse.pool"
	taskKey    attribute.Key = "poolhouse.task"
	attemptKey attribute.Key = "poolhouse.attempt"
	snoozedKey attribute.Key = "poolhouse.snoozed"
	queuedKey  attribute.Key = "poolhouse.queued_seconds"
)

var errGoexit = errors.New("the task called runtime.Goexit")

// recorder has the pool hooks that make spans.
type recorder struct{ tracer trace.Tracer }

// start names the span after the task or its pool, unless it is given a name.
func (r recorder) start(ctx context.Context, name string, task executor.TaskInfo, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	task.Name = validText(task.Name)
	options = append(options, trace.WithAttributes(poolKey.String(task.Pool), taskKey.String(task.Name)))
	return r.tracer.Start(ctx, cmp.Or(name, task.Name, task.Pool), options...)
}

// decorate runs once, on the submitter. What it returns runs for each attempt.
func (r recorder) decorate(submitter context.Context, task executor.TaskInfo, next executor.Task) executor.Task {
	submitted, parent := time.Now(), trace.SpanContextFromContext(submitter)
	var previous trace.SpanContext // attempts never overlap, so this needs no lock
	return func(ctx context.Context) error {
		if !trace.SpanContextFromContext(ctx).IsValid() && parent.IsValid() {
			ctx = trace.ContextWithSpanContext(ctx, parent) // a context filter hid it
		}
		queued := max(0, time.Since(cmp.Or(inside.DueAt(ctx), submitted)))
		options := []trace.SpanStartOption{
			trace.WithAttributes(attemptKey.Int(executor.Attempt(ctx)), queuedKey.Float64(queued.Seconds())),
		}
		if previous.IsValid() && !parent.IsValid() {
			// Without a parent each attempt is a trace, so only a link leads to the others.
			options = append(options, trace.WithLinks(trace.Link{SpanContext: previous}))
		}
		var name string
		if id := storedID(ctx); id != 0 {
			name, options = "process "+task.Pool, append(options, asConsumer(task.Pool, id, parent)...)
		}
		ctx, span := r.start(ctx, name, task, options...)
		previous = span.SpanContext()
		return runIn(ctx, span, next)
	}
}

// runIn runs the task, and ends the span however the task ends.
func runIn(ctx context.Context, span trace.Span, task executor.Task) error {
	err := errGoexit // unless the task returns or panics
	defer func() {
		value := recover()
		if value != nil {
			err = &executor.PanicError{Value: value, Stack: debug.Stack()}
		}
		end(span, err)
		if value != nil {
			panic(value) // the stack has not unwound yet, so the pool reports the original one
		}
	}()
	result := task(ctx)
	if err = result; snoozes(result) {
		span.SetAttributes(snoozedKey.Bool(true))
		err = nil
	}
	return result
}

func snoozes(err error) (snoozes bool) {
	defer func() { _ = recover() }() // a nil pointer returned as an error panics in its Unwrap
	_, snoozes = inside.SnoozeIn(err)
	return snoozes
}

// neverRan records a task that was refused or dropped.
func (r recorder) neverRan(ctx context.Context, task executor.TaskInfo, err error) {
	_, span := r.start(ctx, "", task)
	end(span, err)
}

func end(span trace.Span, err error) {
	if err != nil && span.IsRecording() {
		// This is the event of span.RecordError, which would not make the text valid.
		message, kind := validText(fmt.Sprint(err)), fmt.Sprintf("%T", err)
		attributes := []attribute.KeyValue{
			attribute.String("exception.type", kind),
			attribute.String("exception.message", message),
		}
		if crash, ok := errors.AsType[*executor.PanicError](err); ok {
			attributes = append(attributes, attribute.String("exception.stacktrace", validText(string(crash.Stack))))
		}
		span.AddEvent("exception", trace.WithAttributes(attributes...))
		span.SetAttributes(attribute.String("error.type", kind))
		span.SetStatus(codes.Error, message)
	}
	span.End()
}

// validText replaces bytes that are not UTF-8. Protocol Buffers refuse them, so one
// such text could cost an exporter its whole batch.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
