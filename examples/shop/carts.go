package main

import (
	"context"
	"net/http"
	"time"

	"github.com/poolhouse/poolhouse/durable"
)

// reminderDelay is short enough to watch. A real shop waits a day.
const reminderDelay = 30 * time.Second

// cart is stored as JSON, so its fields are exported.
type cart struct{ ID, Email string }

var remind = durable.Define[cart]("email", "remind")

func parseCart(id, email string) (cart, error) {
	if err := checkCode("cart", id); err != nil {
		return cart{}, err
	}
	email, err := parseEmail(email)
	return cart{id, email}, err
}

// changeCart moves the cart's one reminder. A real shop would store the items too.
func (s *shop) changeCart(w http.ResponseWriter, r *http.Request) error {
	c, err := parseCart(r.PathValue("cart"), r.FormValue("email"))
	if err != nil {
		return err
	}
	if err := remind.Run(r.Context(), c, durable.Replace(c.ID), durable.After(reminderDelay)); err != nil {
		return err
	}
	return reply(w, http.StatusOK, map[string]any{"cart": c.ID, "reminderIn": reminderDelay.String()})
}

// remind looks for an order first, since a crash can come between an order and its Withdraw.
func (s *shop) remind(ctx context.Context, c cart) error {
	var ordered bool
	err := s.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM shop_orders WHERE cart = $1)`, c.ID).Scan(&ordered)
	if err != nil || ordered {
		return err
	}
	return s.mail(ctx, c.Email, "You left something in "+c.ID)
}
