package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"text/tabwriter"
	"time"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

const (
	burstClients    = 32
	ordersPerClient = 25
)

// demonstrate is not part of the service: it plays its clients and its operator.
// It must start and stop the application itself, so it cannot use lifecycle.Run.
func demonstrate(cfg *config.Config, options ...fx.Option) error {
	var (
		web     *server
		pools   *registry.Registry
		records *store
	)
	app := fx.New(lifecycle.Module(cfg), lifecycle.StopTimeout(cfg), fx.Options(options...), fx.Populate(&web, &pools, &records))
	if err := app.Start(context.Background()); err != nil {
		return err
	}

	accepted, burstErr := burst(web.url)
	queued := 0
	for _, name := range pools.Names() {
		if pool, err := pools.Get(name); err == nil {
			queued += pool.Stats().Queued
		}
	}
	fmt.Printf("%d of %d orders accepted. Shutting down with %d tasks still queued.\n", accepted, burstClients*ordersPerClient, queued)
	ctx, cancel := context.WithTimeout(context.Background(), app.StopTimeout())
	defer cancel()
	err := errors.Join(burstErr, app.Stop(ctx), printPools(pools))

	mails, audits, shipments := records.count(mailRecord), records.count(auditRecord), records.count(shipmentRecord)
	fmt.Printf("\n%d orders, %d receipts, %d audit records and %d shipments before the store closed.\n",
		accepted, mails, audits, shipments)
	if mails != accepted || audits != accepted || shipments != accepted {
		return errors.Join(err, errors.New("accepted work was lost"))
	}
	return err
}

// burst asks for quotes, then orders faster than mail can be sent.
func burst(url string) (accepted int, err error) {
	// Without keep-alive, no unused connection is left for the server to wait out.
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	var mu sync.Mutex
	send := func(method, path string) {
		status, sendErr := statusOf(client, method, url+path)
		mu.Lock()
		defer mu.Unlock()
		if status == http.StatusAccepted {
			accepted++
		}
		if err == nil {
			err = sendErr
		}
	}
	send(http.MethodGet, "/quotes")
	var clients sync.WaitGroup
	for range burstClients {
		clients.Go(func() {
			for range ordersPerClient {
				send(http.MethodPost, "/orders")
			}
		})
	}
	clients.Wait()
	return accepted, err
}

func statusOf(client *http.Client, method, url string) (int, error) {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

// printPools shows how far each pool grew, and what became of its tasks.
func printPools(pools *registry.Registry) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\npool\tcore\tmost workers\taccepted\tcaller ran\trejected\tsucceeded\tfailed\tdropped\tretried")
	for _, name := range pools.Names() {
		pool, err := pools.Get(name)
		if err != nil {
			return err
		}
		s := pool.Stats()
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n",
			name, pool.Settings().Core, s.LargestWorkers, s.Accepted, s.CallerRan, s.Rejected, s.Succeeded, s.Failed, s.Dropped, s.Retried)
	}
	return table.Flush()
}
