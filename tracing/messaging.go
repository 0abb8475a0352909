package tracing

import (
	"context"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/extension"
	"github.com/poolhouse/poolhouse/internal/inside"
)

// By OpenTelemetry's conventions for messaging, a stored task is a message and its pool the destination.

const messageIDKey attribute.Key = "messaging.message.id"

func messaging(operation, pool string) trace.SpanStartOption {
	return trace.WithAttributes(
		attribute.String("messaging.system", "poolhouse"), attribute.String("messaging.destination.name", pool),
		attribute.String("messaging.operation.name", operation), attribute.String("messaging.operation.type", operation))
}

// storing is [extension.Options.OnStoring].
func (r recorder) storing(ctx context.Context, task executor.TaskInfo) (context.Context, func(extension.Stored, error)) {
	ctx, span := r.start(ctx, "send "+task.Pool, task, trace.WithSpanKind(trace.SpanKindProducer), messaging("send", task.Pool))
	return ctx, func(stored extension.Stored, err error) {
		if err == nil {
			span.SetAttributes(messageIDKey.String(strconv.FormatInt(stored.ID, 10)))
		}
		if stored.Members != nil {
			span.SetAttributes(attribute.Int("messaging.batch.message_count", *stored.Members))
		}
		end(span, err)
	}
}

// storedID returns 0 unless the attempt is that of a task that something has stored. A schedule's run has no producer.
func storedID(attempt context.Context) int64 {
	if task := inside.CurrentOf(attempt); task != nil {
		if id, schedule := task.Identify(); !schedule {
			return id
		}
	}
	return 0
}

func asConsumer(pool string, id int64, producer trace.SpanContext) []trace.SpanStartOption {
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer), messaging("process", pool), trace.WithAttributes(messageIDKey.String(strconv.FormatInt(id, 10))),
	}
	if producer.IsValid() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: producer}))
	}
	return options
}
