package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/poolhouse/poolhouse/durable"
)

// endpoints has each URL under a name. Tasks hold only the name, so a URL can change while they wait.
type endpoints map[string]string

func (e endpoints) add(flag string) error {
	name, address, _ := strings.Cut(flag, "=")
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("want a name and a URL, such as billing=https://billing.example.com/events")
	}
	if e[name] != "" {
		return fmt.Errorf("two endpoints are named %q", name)
	}
	e[name] = address
	return nil
}

type event struct {
	Type  string `json:"type"`
	Order string `json:"order"`
}

type delivery struct {
	Endpoint string
	Event    event
}

var deliver = durable.Define[delivery]("webhooks", "deliver")

// announce stores a delivery for each endpoint. The key keeps it behind that endpoint's earlier ones.
func (s *shop) announce(ctx context.Context, tx *sql.Tx, e event) error {
	for name := range s.endpoints {
		if err := deliver.Run(ctx, delivery{name, e}, durable.Key(name), durable.InTx(tx)); err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) deliver(ctx context.Context, d delivery) error {
	address, ok := s.endpoints[d.Endpoint]
	if !ok { // worth a retry: in a rolling deploy, another replica may know it
		return fmt.Errorf("no endpoint is named %q", d.Endpoint)
	}
	body, err := json.Marshal(d.Event)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", fmt.Sprint(durable.Current(ctx).ID)) // lets the endpoint drop a repeat
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		return fmt.Errorf("endpoint %q answered %d", d.Endpoint, response.StatusCode)
	}
	return nil
}

// receive stands in for a customer's endpoint.
func (s *shop) receive(_ http.ResponseWriter, r *http.Request) error {
	var e event
	if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
		return badRequest("want an event as JSON: %w", err)
	}
	s.log.Info("webhook received", "type", e.Type, "order", e.Order, "idempotencyKey", r.Header.Get("Idempotency-Key"))
	return nil
}
