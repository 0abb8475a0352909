package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/executor"
)

const (
	mailLatency  = 40 * time.Millisecond
	largestOrder = 1 << 20
)

// orders reaches its pool by name, through package async.
type orders struct {
	store   *store
	auditor *auditor
	last    atomic.Int64
}

func newOrders(store *store, auditor *auditor) *orders {
	return &orders{store: store, auditor: auditor}
}

// place answers with the order's number, without waiting for the receipt.
func (o *orders) place(w http.ResponseWriter, r *http.Request) {
	// A real service would decode the order here.
	if _, err := io.Copy(io.Discard, http.MaxBytesReader(w, r.Body, largestOrder)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	order := o.last.Add(1)

	// The task gets the request's values, but outlives the request.
	err := async.RunContext(r.Context(), "email", func(ctx context.Context) error {
		return o.sendReceipt(ctx, order)
	}, executor.Name("send-receipt"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusAccepted)
	fmt.Fprintln(w, order)
}

func (o *orders) sendReceipt(ctx context.Context, order int64) error {
	if err := callRemote(ctx, mailLatency); err != nil {
		return fmt.Errorf("receipt for order %d: %w", order, err)
	}
	if err := o.store.write(mailRecord, order); err != nil {
		return err
	}
	return o.auditor.record(ctx, order)
}

// callRemote stands in for a mail server or a carrier's API.
func callRemote(ctx context.Context, latency time.Duration) error {
	select {
	case <-time.After(latency):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
