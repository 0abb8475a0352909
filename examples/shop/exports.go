package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/executor"
)

// An export is slow on purpose, so that there is time to kill it.
const partSize, partPause = 10, time.Second

// export's argument is the name of the file to write.
var export = durable.Define[string]("exports", "export")

// checkpoint is where an export resumes, what its page shows, and at last its result.
type checkpoint struct {
	File, LastSKU string
	Parts, Rows   int
}

func (s *shop) startExport(w http.ResponseWriter, r *http.Request) error {
	id, err := export.Submit(r.Context(), rand.Text())
	if err != nil {
		return err
	}
	return reply(w, http.StatusAccepted, map[string]any{"path": fmt.Sprint("/exports/", id)})
}

func (s *shop) export(ctx context.Context, file string) error {
	done, _, err := durable.Saved[checkpoint](ctx)
	if err != nil {
		return err
	}
	s.log.InfoContext(ctx, "export is running", "id", durable.Current(ctx).ID, "fromRow", done.Rows)
	for {
		products, err := s.productsAfter(ctx, done.LastSKU)
		if err != nil || len(products) == 0 {
			return err
		}
		// After a crash between this and Save, the part is written again over itself.
		_, err = s.db.ExecContext(ctx, `INSERT INTO shop_files VALUES ($1, $2, $3)
			ON CONFLICT (name, part) DO UPDATE SET content = excluded.content`, file, done.Parts, formatProducts(products))
		if err != nil {
			return err
		}
		done = checkpoint{file, products[len(products)-1].SKU, done.Parts + 1, done.Rows + len(products)}
		if err := durable.Save(ctx, done); err != nil {
			return err
		}
		s.log.InfoContext(ctx, "exported", "id", durable.Current(ctx).ID, "rows", done.Rows)

		select {
		case <-time.After(partPause):
		case <-executor.Stopping(ctx):
			return executor.ErrShutdown // back to the store, for another replica or the next start
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *shop) productsAfter(ctx context.Context, sku string) (products []product, err error) {
	rows, err := s.db.QueryContext(ctx, `SELECT sku, name, cents FROM shop_products WHERE sku > $1 ORDER BY sku LIMIT $2`, sku, partSize)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var p product
		if err := rows.Scan(&p.SKU, &p.Name, &p.Cents); err != nil {
			return nil, err
		}
		products = append(products, p)
	}
	return products, rows.Err()
}

func (s *shop) showExport(w http.ResponseWriter, r *http.Request) error {
	info, err := lookUp(r, export.Name())
	if err != nil {
		return err
	}
	done, err := checkpointOf(info)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, map[string]any{"state": info.State, "rows": done.Rows})
}

// downloadExport waits for the export, whichever replica runs it.
func (s *shop) downloadExport(w http.ResponseWriter, r *http.Request) error {
	info, err := lookUp(r, export.Name())
	if err != nil {
		return err
	}
	if info, err = durable.Await(r.Context(), info.ID); err != nil {
		return err
	}
	if info.State != durable.Finished {
		return refusal{fmt.Errorf("there is no file, since the export's state is %s", info.State), http.StatusConflict}
	}
	done, err := checkpointOf(info)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	fmt.Fprintln(w, strings.Join(columns, ","))
	for part := range done.Parts {
		var content string
		err := s.db.QueryRowContext(r.Context(), `SELECT content FROM shop_files WHERE name = $1 AND part = $2`, done.File, part).Scan(&content)
		if err == nil {
			_, err = io.WriteString(w, content)
		}
		if err != nil {
			s.log.Warn("a download broke off", "id", info.ID, "error", err)
			panic(http.ErrAbortHandler) // or half of the file would pass for all of it
		}
	}
	return nil
}

func checkpointOf(info durable.Info) (done checkpoint, err error) {
	if info.Saved != nil {
		err = json.Unmarshal(info.Saved, &done)
	}
	return done, err
}
