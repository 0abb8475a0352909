package main

import (
	"context"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
)

type progressParams struct {
	fx.In
	Store *store
	Log   *zap.Logger
}

// newProgressReport builds the job of the schedule "progress". It logs how many
// orders have been shipped, whenever that number has changed.
func newProgressReport(p progressParams) executor.Task {
	var reported int // runs of a schedule never overlap, so this needs no lock
	return func(context.Context) error {
		if shipped := p.Store.count(shipmentRecord); shipped != reported {
			reported = shipped
			p.Log.Info("progress", zap.Int("shipped", shipped))
		}
		return nil
	}
}
