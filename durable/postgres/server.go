package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// server makes the store's connections. It is a [driver.Connector].
type server struct {
	hosts []driver.Connector
	// current is the host to try first: the last that answered, or the one after the last that
	// did not. Otherwise every new connection would wait for a host that hangs.
	current atomic.Int32
	pools   []*sql.DB
}

func newServer(settings *pgx.ConnConfig) *server {
	s := &server{}
	for _, host := range splitHosts(settings) {
		s.hosts = append(s.hosts, stdlib.GetConnector(*host, stdlib.OptionAfterConnect(notePooler), stdlib.OptionShouldPing(pingBriefly)))
	}
	return s
}

// splitHosts returns settings for each host. pgx lists a host twice to try it with and without TLS.
func splitHosts(settings *pgx.ConnConfig) (hosts []*pgx.ConnConfig) {
	host := settings.Copy()
	host.Fallbacks = nil
	for _, next := range settings.Fallbacks {
		if next.Host == host.Host && next.Port == host.Port {
			host.Fallbacks = append(host.Fallbacks, next)
			continue
		}
		hosts, host = append(hosts, host), host.Copy()
		host.Host, host.Port, host.TLSConfig, host.Fallbacks = next.Host, next.Port, next.TLSConfig, nil
	}
	return append(hosts, host)
}

func (s *server) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

func (s *server) Connect(ctx context.Context) (driver.Conn, error) {
	var failures []error
	count, host := int32(len(s.hosts)), s.current.Load()
	for range count {
		conn, err := s.hosts[host].Connect(ctx)
		if err == nil {
			s.current.Store(host)
			return conn, nil
		}
		if failures = append(failures, err); errors.Is(ctx.Err(), context.Canceled) {
			break // that says nothing of the host
		}
		s.current.CompareAndSwap(host, (host+1)%count)
		if host = (host + 1) % count; ctx.Err() != nil {
			break
		}
	}
	return nil, errors.Join(failures...)
}

// direct is the key of a connection's data that is true if no pooler is in between.
const direct = "poolhouse.direct"

// notePooler compares process ids. A pooler makes up the one that it gives its client.
func notePooler(ctx context.Context, conn *pgx.Conn) error {
	var pid uint32
	if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&pid); err != nil {
		_ = conn.Close(ctx)
		return err
	}
	conn.PgConn().CustomData()[direct] = pid == conn.PgConn().PID()
	return nil
}

// pingBriefly checks a connection that has been idle, as pgx would, but leaves the caller
// time to use another. After a failure the connection is closed, which pgx's own ping then finds.
func pingBriefly(ctx context.Context, idle stdlib.ShouldPingParams) (pingAgain bool) {
	if idle.IdleDuration <= time.Second {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return idle.Conn.Ping(ctx) != nil
}

// open returns a pool of that many connections. All calls come before any is used.
func (s *server) open(connections int) *sql.DB {
	db := sql.OpenDB(s)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.SetConnMaxIdleTime(time.Minute)
	s.pools = append(s.pools, db)
	return db
}

// closeIdle makes every pool connect afresh.
func (s *server) closeIdle() {
	for _, db := range s.pools {
		db.SetMaxIdleConns(0)
		db.SetMaxIdleConns(db.Stats().MaxOpenConnections)
	}
}
