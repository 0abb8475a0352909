package main

import (
	"context"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/executor"
)

// auditor has its pool injected, so fx catches a misspelt name before the start.
type auditor struct {
	pool  *executor.Pool
	store *store
}

type auditorParams struct {
	fx.In
	Pool  *executor.Pool `name:"audit"`
	Store *store
}

func newAuditor(p auditorParams) *auditor { return &auditor{pool: p.Pool, store: p.Store} }

func (a *auditor) record(ctx context.Context, order int64) error {
	return a.pool.Execute(ctx, func(context.Context) error {
		return a.store.write(auditRecord, order)
	}, executor.Name("audit-receipt"))
}
