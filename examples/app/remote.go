package main

import (
	"context"
	"errors"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// This file stands in for the systems that the service calls.

const (
	mailLatency     = 40 * time.Millisecond
	shippingLatency = 10 * time.Millisecond
)

var errMailServerBusy = errors.New("451 try again later")

// callMailServer is flaky: it turns every twentieth order away on the first attempt.
func callMailServer(ctx context.Context, order int64) error {
	if order%20 == 0 && executor.Attempt(ctx) == 1 {
		return errMailServerBusy
	}
	return callRemote(ctx, mailLatency)
}

func callRemote(ctx context.Context, latency time.Duration) error {
	select {
	case <-time.After(latency):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
