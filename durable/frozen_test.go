//go:build linux

package durable_test

import (
	"context"
	"io"
	"net"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// freezeAfter returns the database as seen through a relay for one connection. The
// relay stops reading after that many bytes, as a frozen replica would, and says so.
func freezeAfter(t *testing.T, db storetest.Database, bytes int64) (_ storetest.Database, frozen <-chan struct{}) {
	address, err := url.Parse(db.URL)
	testkit.NoError(t, err)
	server, err := net.Dial("tcp", address.Host)
	testkit.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.NoError(t, err)
	context.AfterFunc(t.Context(), func() { _, _ = server.Close(), listener.Close() })

	stopped := make(chan struct{})
	go func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.CopyN(client, server, bytes)
		close(stopped)
		<-t.Context().Done()
	}()
	address.Host = listener.Addr().String()
	db.URL = address.String()
	return db, stopped
}

// A fetch commits only when its reply has been sent. Until then its tasks are locked
// but not claimed, so no heartbeat covers them.
func TestReplicaThatFreezesDuringALargeFetchDoesNotKeepItsTasks(t *testing.T) {
	t.Parallel()
	const count = 16 // of 1 MiB each, which is more than the sockets hold
	db := storetest.Postgres(t)
	store := db.Open(t)
	mailRoutes := []storage.Route{{Pool: "email", Name: "mail"}}
	for range count {
		testkit.NoError(t, store.Insert(t.Context(), storage.Task{Pool: "email", Name: "mail", Args: []byte("0")}))
	}
	db.Exec(t, `UPDATE {schema}river_job SET args = jsonb_build_object('args', repeat('x', 1 << 20))`)

	relayed, frozen := freezeAfter(t, db, 100_000)
	doomed := relayed.Connect(t)
	var fetching sync.WaitGroup
	t.Cleanup(fetching.Wait)
	fetching.Go(func() { _, _ = doomed.Claim(t.Context(), "a#1", mailRoutes, count) })
	<-frozen

	for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		tasks, err := store.Claim(t.Context(), "b#1", mailRoutes, 1)
		testkit.NoError(t, err)
		if len(tasks) > 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal("the tasks are still locked")
		}
	}
}
