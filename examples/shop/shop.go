package main

import (
	"context"
	"database/sql"
	"log/slog"
	"net/http"

	"github.com/poolhouse/poolhouse/durable"
)

// shop has what the routes and the tasks' handlers share.
type shop struct {
	db        *sql.DB
	log       *slog.Logger
	endpoints endpoints
	client    *http.Client
}

func newShop(db *sql.DB, log *slog.Logger, endpoints endpoints) *shop {
	// A redirect would take an event to an address that nobody configured.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &shop{db, log, endpoints, &http.Client{CheckRedirect: stay}}
}

func (s *shop) handlers() []durable.Handler {
	return []durable.Handler{
		sendReceipt.Handle(s.sendReceipt),
		deliver.Handle(s.deliver),
		remind.Handle(s.remind),
		importProduct.Handle(s.importProduct),
		reportImport.Handle(s.reportImport),
		export.Handle(s.export),
	}
}

func (s *shop) routes() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("PUT /carts/{cart}", s.route(s.changeCart))
	routes.Handle("POST /orders", s.route(s.placeOrder))
	routes.Handle("POST /receiver", s.route(s.receive))
	routes.Handle("POST /imports", s.route(s.startImport))
	routes.Handle("GET /imports/{id}", s.route(s.showImport))
	routes.Handle("POST /exports", s.route(s.startExport))
	routes.Handle("GET /exports/{id}", s.route(s.showExport))
	routes.Handle("GET /exports/{id}/file", s.route(s.downloadExport))
	return http.MaxBytesHandler(routes, largestRequest)
}

// mail stands in for a mail provider. A task can run twice but keeps its ID, so a
// provider that gets the ID as an idempotency key sends the mail once.
func (s *shop) mail(ctx context.Context, to, subject string) error {
	s.log.InfoContext(ctx, "mail", "to", to, "subject", subject, "idempotencyKey", durable.Current(ctx).ID)
	return nil
}
