package pgtest

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// StartPooler starts a PgBouncer in transaction mode, with that many connections to each
// of the server's databases. It returns its address, for [Via].
func (s *Server) StartPooler(connections int) (address string, err error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return "", ErrNotInstalled
		}
	}
	port, err := freePort()
	if err != nil {
		return "", err
	}
	// By default it would wait 15 s after each login that fails while the server is down.
	settings := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = %d
max_client_conn = 900
server_login_retry = 1
`, s.port, port, connections)
	// Only the server's user may enter the directory.
	file := filepath.Join(s.dir, fmt.Sprint("pgbouncer-", port))
	err = errors.Join(os.WriteFile(file, []byte(settings), 0o644),
		os.WriteFile(filepath.Join(s.dir, "users"), fmt.Appendf(nil, "%q %q\n", "postgres", s.Password), 0o644))
	if err != nil {
		return "", err
	}
	pooler := s.command(program, file)
	if err := pooler.Start(); err != nil {
		return "", err
	}
	s.poolers = append(s.poolers, pooler)

	address = fmt.Sprint("127.0.0.1:", port)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return address, conn.Close()
		} else if time.Now().After(deadline) {
			return "", fmt.Errorf("PgBouncer did not start: %w", err)
		}
	}
}

// Via returns a URL of this package with another address, or several with commas.
func Via(databaseURL, address string) string {
	parts, _ := url.Parse(databaseURL) // this package wrote it
	parts.Host = address
	return parts.String()
}
