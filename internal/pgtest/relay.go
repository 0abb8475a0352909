package pgtest

import (
	"cmp"
	"context"
	"math"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Relay is a network between a test and its server, which the test can make worse.
type Relay struct {
	// Address is for [Via].
	Address string
	// BytesPerSecond, if not 0, limits the replies of all connections together.
	BytesPerSecond atomic.Int64
	// Hangs makes new connections silent.
	Hangs atomic.Bool
	// StallAfter, if not 0, is how many bytes a new connection sends before it goes silent.
	StallAfter atomic.Int64
	// Connections counts those that were made.
	Connections atomic.Int64

	link sync.Mutex
	// era is that of the connections that still pass anything on.
	era atomic.Int64
}

// NewRelay returns a relay to the server of that URL, which lasts for the test.
func NewRelay(t testing.TB, databaseURL string) *Relay {
	t.Helper()
	server, err := url.Parse(databaseURL)
	Require(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Require(t, err)
	open, closeAll := context.WithCancel(context.Background())
	t.Cleanup(func() { closeAll(); _ = listener.Close() })

	r := &Relay{Address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(open, func() { _ = client.Close() })
			if r.Connections.Add(1); r.Hangs.Load() {
				continue
			}
			if upstream, err := net.Dial("tcp", server.Host); err == nil {
				context.AfterFunc(open, func() { _ = upstream.Close() })
				era := r.era.Load()
				go r.pass(client, upstream, era, cmp.Or(r.StallAfter.Load(), math.MaxInt64), func(int) {})
				go r.pass(upstream, client, era, math.MaxInt64, r.slowDown)
			}
		}
	}()
	return r
}

// Silence makes the open connections pass on nothing more, without closing them.
func (r *Relay) Silence() { r.era.Add(1) }

func (r *Relay) pass(from, to net.Conn, era, left int64, wait func(bytes int)) {
	for piece := make([]byte, 16<<10); left > 0; {
		size, err := from.Read(piece[:min(left, int64(len(piece)))])
		left -= int64(size)
		if r.era.Load() != era {
			return
		}
		wait(size)
		if _, writeErr := to.Write(piece[:size]); err != nil || writeErr != nil {
			_, _ = from.Close(), to.Close()
			return
		}
	}
}

func (r *Relay) slowDown(bytes int) {
	if rate := r.BytesPerSecond.Load(); rate > 0 {
		r.link.Lock()
		defer r.link.Unlock()
		time.Sleep(time.Duration(int64(bytes) * int64(time.Second) / rate))
	}
}
