package seam

import "context"

// Trace carries a trace from a stored task's submitter to its handler. Package
// tracing sets it when it is imported, so that package durable need not link
// OpenTelemetry. Otherwise it is nil.
var Trace TraceCarrier

// TraceCarrier turns the trace of a context into text, and back.
type TraceCarrier interface {
	// Save returns ctx's trace as W3C headers, or nil if it has none.
	Save(ctx context.Context) map[string]string
	// Restore returns ctx with the trace that Save returned.
	Restore(ctx context.Context, saved map[string]string) context.Context
}
