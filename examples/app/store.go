package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"go.uber.org/fx"
	"go.uber.org/zap"
)

type recordKind string

const (
	mailRecord     recordKind = "mail"
	auditRecord    recordKind = "audit"
	shipmentRecord recordKind = "shipment"
)

// store stands in for a database: a file that takes no write once it is closed.
type store struct {
	mu      sync.Mutex
	file    *os.File
	written map[recordKind]int
}

func newStore(lc fx.Lifecycle, f flags, log *zap.Logger) *store {
	s := &store{written: map[recordKind]int{}}
	lc.Append(fx.Hook{
		OnStart: func(context.Context) (err error) {
			if f.store == "" {
				s.file, err = os.CreateTemp("", "orders-*.txt")
			} else {
				s.file, err = os.OpenFile(f.store, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
			}
			return err
		},
		OnStop: func(context.Context) error {
			err := s.file.Close()
			log.Info("store closed", zap.Int("mails", s.count(mailRecord)), zap.Int("audits", s.count(auditRecord)),
				zap.Int("shipments", s.count(shipmentRecord)))
			if f.store == "" {
				err = errors.Join(err, os.Remove(s.file.Name()))
			}
			return err
		},
	})
	return s
}

func (s *store) write(kind recordKind, order int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := fmt.Fprintln(s.file, kind, order); err != nil {
		return fmt.Errorf("%s record of order %d: %w", kind, order, err)
	}
	s.written[kind]++
	return nil
}

func (s *store) count(kind recordKind) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written[kind]
}
