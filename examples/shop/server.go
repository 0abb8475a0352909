package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"go.uber.org/fx"
)

// requestGrace keeps a slow client from using up the time that the drain needs.
const requestGrace = 5 * time.Second

// port is open before it is served, so that its address is known.
type port struct{ net.Listener }

func listen(address string) (port, error) {
	listener, err := net.Listen("tcp", address)
	return port{listener}, err
}

func (p port) url() string { return "http://" + p.Addr().String() }

func (p port) serve(handler http.Handler, log *slog.Logger) fx.Hook {
	web := &http.Server{Handler: handler, ReadHeaderTimeout: requestGrace}
	return fx.StartStopHook(
		func() {
			go func() {
				if err := web.Serve(p); !errors.Is(err, http.ErrServerClosed) {
					log.Error("server failed", "error", err)
				}
			}()
		},
		func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, requestGrace)
			defer cancel()
			if web.Shutdown(ctx) != nil {
				return web.Close()
			}
			return nil
		},
	)
}
