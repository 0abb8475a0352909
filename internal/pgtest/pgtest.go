// Package pgtest runs a private PostgreSQL server for tests and benchmarks. Its
// data is in a temporary directory, and it listens on a free port of 127.0.0.1.
package pgtest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// ErrNotInstalled means that the machine has no PostgreSQL server or no PgBouncer to start.
var ErrNotInstalled = errors.New("PostgreSQL or PgBouncer is not installed (on Debian: apt-get install postgresql pgbouncer)")

// Server is a private server. Its methods may be called concurrently, but for StartPooler.
type Server struct {
	// Password is that of the superuser, postgres.
	Password string

	programs, dir string
	port          int
	settings      []string
	databases     atomic.Int64
	poolers       []*exec.Cmd
}

// Start creates a server and waits until it accepts connections. Each setting is a
// line of postgresql.conf, such as "fsync=off". The caller must call [Server.Close].
func Start(settings ...string) (*Server, error) {
	programs, err := findPrograms()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "poolhouse-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{Password: rand.Text(), programs: programs, dir: dir, settings: settings}
	if err := s.create(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

// New is Start for one test, which it skips or fails as [Require] does.
func New(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := Start(settings...)
	Require(t, err)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Require ends the test if Start returned an error. Where PostgreSQL is not
// installed it skips the test, unless POOLHOUSE_REQUIRE_TOOLS is set, as it is in CI.
func Require(t testing.TB, startErr error) {
	t.Helper()
	if errors.Is(startErr, ErrNotInstalled) && os.Getenv("POOLHOUSE_REQUIRE_TOOLS") == "" {
		t.Skip(startErr)
	} else if startErr != nil {
		t.Fatal(startErr)
	}
}

// findPrograms looks on the PATH, and then where Debian puts the server's programs.
func findPrograms() (dir string, err error) {
	if path, err := exec.LookPath("pg_ctl"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_ctl") // the pattern is valid
	if len(versions) == 0 {
		return "", ErrNotInstalled
	}
	return filepath.Dir(versions[len(versions)-1]), nil
}

func (s *Server) create() error {
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(s.Password), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if output, err := exec.Command("chown", "-R", "postgres", s.dir).CombinedOutput(); err != nil {
			return fmt.Errorf("chown: %w: %s", err, output)
		}
	}
	err := s.run("initdb", "--pgdata=data", "--username=postgres", "--pwfile="+passwordFile,
		"--auth-local=trust", "--auth-host=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
	if err != nil {
		return err
	}
	if s.port, err = freePort(); err != nil {
		return err
	}
	conf := fmt.Sprintf("listen_addresses='127.0.0.1'\nport=%d\nunix_socket_directories='%s'\nmax_connections=300\n%s\n",
		s.port, s.dir, strings.Join(s.settings, "\n"))
	// initdb made this file, so it keeps its owner.
	if err := os.WriteFile(filepath.Join(s.dir, "data", "postgresql.auto.conf"), []byte(conf), 0o600); err != nil {
		return err
	}
	return s.Resume()
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// command is for the server's programs and PgBouncer, which refuse to run as root.
func (s *Server) command(line ...string) *exec.Cmd {
	if os.Geteuid() == 0 {
		line = append([]string{"setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups"}, line...)
	}
	command := exec.Command(line[0], line[1:]...)
	command.Dir = s.dir
	return command
}

// run runs one of the server's programs.
func (s *Server) run(program string, args ...string) error {
	command := s.command(append([]string{filepath.Join(s.programs, program)}, args...)...)
	if output, err := command.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // there is none before the first start
		return fmt.Errorf("%s: %w\n%s%s", program, err, output, log[max(len(log)-2000, 0):])
	}
	return nil
}

// URL returns the URL of the database postgres, with the password.
func (s *Server) URL() string { return s.urlOf("postgres") }

func (s *Server) urlOf(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/%s?sslmode=disable", s.Password, s.port, database)
}

// NewDatabase creates an empty database and returns its URL.
func (s *Server) NewDatabase() (url string, err error) {
	name := fmt.Sprint("test", s.databases.Add(1))
	return s.urlOf(name), s.run("createdb", "--host="+s.dir, fmt.Sprint("--port=", s.port), "--username=postgres", name)
}

// Stop stops the server as a crash would. Committed data survives it.
func (s *Server) Stop() error { return s.run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate") }

// Resume starts a stopped server on the same port, and waits until it accepts connections.
func (s *Server) Resume() error { return s.run("pg_ctl", "start", "--pgdata=data", "--log=log") }

// Restart is Stop and then Resume.
func (s *Server) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Resume()
}

// Close stops the poolers and the server, and deletes its data.
func (s *Server) Close() error {
	for _, pooler := range s.poolers {
		_, _ = pooler.Process.Kill(), pooler.Wait() // Wait reports the kill
	}
	if _, err := os.Stat(filepath.Join(s.dir, "data", "postmaster.pid")); err == nil {
		if err := s.Stop(); err != nil {
			return err
		}
	}
	return os.RemoveAll(s.dir)
}
