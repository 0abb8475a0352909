package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/executor"
)

const largestOrder = 1 << 20

// orders reaches its pools by name, through package async.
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

// sendReceipt has no retry loop: the pool runs it again if it returns an error.
func (o *orders) sendReceipt(ctx context.Context, order int64) error {
	if err := callMailServer(ctx, order); err != nil {
		return fmt.Errorf("receipt for order %d: %w", order, err)
	}
	// The mail has gone out, so a retry from here on would send it twice.
	return executor.Permanent(errors.Join(
		o.store.write(mailRecord, order),
		o.auditor.record(ctx, order),
		o.ship(ctx, order),
	))
}

// ship has no limiter either: the pool starts its tasks at the partner's rate.
func (o *orders) ship(ctx context.Context, order int64) error {
	return async.RunContext(ctx, "shipping", func(ctx context.Context) error {
		if err := callRemote(ctx, shippingLatency); err != nil {
			return fmt.Errorf("shipment of order %d: %w", order, err)
		}
		return o.store.write(shipmentRecord, order)
	}, executor.Name("ship-order"))
}
