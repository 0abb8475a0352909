package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/executor"
)

type carrier struct {
	name    string
	latency time.Duration
	cents   int
}

var carriers = []carrier{
	{"road", 30 * time.Millisecond, 490},
	{"rail", 50 * time.Millisecond, 420},
	{"air", 20 * time.Millisecond, 1850},
}

func (c carrier) quote(ctx context.Context) (cents int, err error) {
	return c.cents, callRemote(ctx, c.latency)
}

// quotes asks all carriers at once. When the request ends, for whatever reason,
// the calls that are left are cancelled.
func quotes(w http.ResponseWriter, r *http.Request) {
	futures := make([]*executor.Future[int], len(carriers))
	for i, c := range carriers {
		var err error
		if futures[i], err = async.Call(r.Context(), "quotes", c.quote, executor.Name("quote-"+c.name)); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	var answer strings.Builder
	for i, future := range futures {
		cents, err := future.Get(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		fmt.Fprintln(&answer, carriers[i].name, cents)
	}
	fmt.Fprint(w, answer.String())
}
