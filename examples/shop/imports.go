package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/poolhouse/poolhouse/durable"
)

var (
	importProduct = durable.Define[product]("imports", "import-product")
	reportImport  = durable.Define[string]("email", "report-import")
)

// startImport stores a task for each row while it reads the upload. After a bad row, none is stored.
func (s *shop) startImport(w http.ResponseWriter, r *http.Request) error {
	email, err := parseEmail(r.URL.Query().Get("email"))
	if err != nil {
		return err
	}
	id, err := importProduct.SubmitAll(r.Context(), readProducts(r.Body), reportImport.Afterwards(email))
	if err != nil {
		return err
	}
	return reply(w, http.StatusAccepted, map[string]any{"path": fmt.Sprint("/imports/", id)})
}

func (s *shop) showImport(w http.ResponseWriter, r *http.Request) error {
	info, err := lookUp(r, importProduct.Name())
	if err != nil {
		return err
	}
	if info.ID != info.BatchID { // a row has its batch's name
		return durable.ErrNotFound
	}
	return reply(w, http.StatusOK, map[string]any{
		"state": info.State, "rows": info.Batch.Total, "imported": info.Batch.Finished, "failed": info.Batch.Failed,
	})
}

func (s *shop) importProduct(ctx context.Context, p product) error {
	_, err := s.db.ExecContext(ctx, `INSERT INTO shop_products VALUES ($1, $2, $3)
		ON CONFLICT (sku) DO UPDATE SET name = excluded.name, cents = excluded.cents`, p.SKU, p.Name, p.Cents)
	return err
}

// reportImport runs after the last row, however the rows ended.
func (s *shop) reportImport(ctx context.Context, email string) error {
	rows := durable.Current(ctx).Batch
	return s.mail(ctx, email, fmt.Sprintf("Imported %d of %d products", rows.Finished, rows.Total))
}
