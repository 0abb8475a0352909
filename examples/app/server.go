package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/admin"
)

// requestGrace keeps a slow client from using up the time that the drain needs.
const requestGrace = 5 * time.Second

type server struct {
	url string // known once it has started
}

// newServer depends on the store by way of orders, so it stops before the drain.
func newServer(lc fx.Lifecycle, f flags, log *zap.Logger, orders *orders, status *admin.Handler, metrics *prometheus.Registry) *server {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /orders", orders.place)
	routes.HandleFunc("GET /quotes", quotes)
	// These two show the service's insides: in production, keep them off the public port.
	routes.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	routes.Handle("/debug/pools/", status)

	s, web := &server{}, &http.Server{Handler: routes, ReadHeaderTimeout: requestGrace}
	lc.Append(fx.Hook{
		OnStart: func(context.Context) error {
			listener, err := net.Listen("tcp", f.listen)
			if err != nil {
				return err
			}
			s.url = "http://" + listener.Addr().String()
			log.Info("listening on "+s.url, zap.String("status", s.url+"/debug/pools/"))
			go func() {
				if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
					log.Error("server failed", zap.Error(err))
				}
			}()
			return nil
		},
		OnStop: func(ctx context.Context) error {
			log.Info("server is stopping")
			ctx, cancel := context.WithTimeout(ctx, requestGrace)
			defer cancel()
			if err := web.Shutdown(ctx); err != nil {
				log.Warn("closing the connections that are still open", zap.Error(err))
				return web.Close()
			}
			return nil
		},
	})
	return s
}
