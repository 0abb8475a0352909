package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/poolhouse/poolhouse/durable"
)

var sendReceipt = durable.Define[cart]("email", "send-receipt")

// placeOrder stores the order, its receipt and its webhooks, or none of them.
func (s *shop) placeOrder(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	c, err := parseCart(r.FormValue("cart"), r.FormValue("email"))
	if err != nil {
		return err
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after the commit

	result, err := tx.ExecContext(ctx, `INSERT INTO shop_orders VALUES ($1, $2) ON CONFLICT DO NOTHING`, c.ID, c.Email)
	if err != nil {
		return err
	}
	if added, _ := result.RowsAffected(); added == 0 {
		return refusal{fmt.Errorf("%s has been ordered already", c.ID), http.StatusConflict}
	}
	if err := sendReceipt.Run(ctx, c, durable.InTx(tx)); err != nil {
		return err
	}
	if err := s.announce(ctx, tx, event{Type: "order.placed", Order: c.ID}); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}

	// Withdraw cannot join the transaction. If it fails, the reminder finds the order and sends nothing.
	if _, err := remind.Withdraw(ctx, c.ID); err != nil {
		s.log.Warn("the reminder was not withdrawn", "cart", c.ID, "error", err)
	}
	return reply(w, http.StatusCreated, map[string]any{"order": c.ID})
}

func (s *shop) sendReceipt(ctx context.Context, c cart) error {
	return s.mail(ctx, c.Email, "Your receipt for "+c.ID)
}
