//go:build unix

package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/pgtest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// patience is how long the test waits for anything. It is no speed target.
const patience = 90 * time.Second

// cluster is the database and the replicas' processes.
type cluster struct {
	t        *testing.T
	database *pgtest.Server
	store    string // the replicas' URL for it
	program  string // what the next replica runs
	logs     string // a directory, which go test -artifacts keeps
	launched int
	offered  int // tasks; only storeUpTo uses it

	mu sync.Mutex
	// serving has the replicas that have started, and that no fault has taken away.
	serving []*replica
	history history
}

type replica struct {
	number   int
	program  string
	process  *os.Process
	commands *os.File
	exited   chan struct{}
	exit     error // set before exited is closed
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, database: pgtest.New(t), logs: t.ArtifactDir(), history: history{runs: map[work][]run{}}}
	var err error
	c.program, err = os.Executable()
	c.check(err)
	if c.store = c.database.URL(); *pooled {
		pooler, err := c.database.StartPooler(10)
		pgtest.Require(t, err)
		c.store = pgtest.Via(c.store, pooler)
	}
	return c
}

// buildRelease returns a program that is this package's replica, on the library of that commit.
func (c *cluster) buildRelease(commit string) (program string) {
	tree := c.t.TempDir()
	const script = `git -C ../../.. archive "$1" | tar -x -C "$2" && cp replica_test.go "$2/durable/internal/chaos" &&
		go -C "$2" test -c -o replica ./durable/internal/chaos`
	if output, err := exec.CommandContext(c.t.Context(), "sh", "-c", script, "sh", commit, tree).CombinedOutput(); err != nil {
		c.t.Fatalf("building %s: %v\n%s", commit, err, output)
	}
	return filepath.Join(tree, "replica")
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// start starts that many replicas at once, and waits until they serve.
func (c *cluster) start(count int) {
	var starting []*replica
	for range count {
		starting = append(starting, c.launch())
	}
	for _, r := range starting {
		c.await(fmt.Sprintf("replica %d to start", r.number), func(h *history) bool {
			return slices.Contains(h.ready, r.number) || r.hasExited()
		})
		c.serve(r)
	}
}

// replace starts another replica of the same release, so that the releases stay mixed.
func (c *cluster) replace(r *replica) {
	c.program = r.program
	c.start(1)
}

func (c *cluster) launch() *replica {
	c.launched++
	r := &replica{number: c.launched, program: c.program, exited: make(chan struct{})}
	log, err := os.Create(c.logOf(r))
	c.check(err)
	defer log.Close()
	input, commands, err := os.Pipe()
	c.check(err)
	defer input.Close()

	cmd := exec.Command(r.program)
	cmd.Env = append(os.Environ(), storeVariable+"="+c.store, fmt.Sprint(maxPerKeyVariable, "=", *maxPerKey), testkit.QuickExit+" halt_on_error=1")
	cmd.Stdin, cmd.Stderr = input, log
	output, err := cmd.StdoutPipe()
	c.check(err)
	c.check(cmd.Start())
	r.process, r.commands = cmd.Process, commands
	go func() {
		defer close(r.exited)
		defer commands.Close()
		for events := json.NewDecoder(output); ; {
			var e event
			if events.Decode(&e) != nil {
				break
			}
			c.locked(func(h *history) { h.add(r.number, e) })
		}
		r.exit = cmd.Wait()
	}()
	c.t.Cleanup(func() {
		_ = r.process.Kill() // it has exited already, unless the test has failed
		<-r.exited
	})
	return r
}

func (c *cluster) logOf(r *replica) string {
	return filepath.Join(c.logs, fmt.Sprintf("replica-%d.log", r.number))
}

func (r *replica) hasExited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

func (r *replica) send(c command) error { return json.NewEncoder(r.commands).Encode(c) }

func (c *cluster) serve(r *replica) {
	c.locked(func(*history) { c.serving = append(c.serving, r) })
}

// withdraw takes the nth serving replica out of service, for a fault to happen to it.
func (c *cluster) withdraw(n int) (r *replica) {
	c.locked(func(*history) {
		r = c.serving[n]
		c.serving = slices.Delete(c.serving, n, n+1)
	})
	return r
}

// requireAlive ends the test if the replica has exited by itself.
func (c *cluster) requireAlive(r *replica) {
	if r.hasExited() {
		c.failWithLog(r)
	}
}

func (c *cluster) failWithLog(r *replica) {
	log, err := os.ReadFile(c.logOf(r))
	c.check(err)
	c.t.Fatalf("replica %d exited with %v:\n%s", r.number, r.exit, log[max(0, len(log)-8000):])
}

func (c *cluster) signal(r *replica, signal syscall.Signal) {
	c.requireAlive(r)
	c.check(r.process.Signal(signal))
}

// terminate requires a clean exit.
func (c *cluster) terminate(r *replica) {
	c.signal(r, syscall.SIGTERM)
	c.await(fmt.Sprintf("replica %d to exit", r.number), func(*history) bool { return r.hasExited() })
	if r.exit != nil {
		c.failWithLog(r)
	}
}

func (c *cluster) locked(do func(*history)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do(&c.history)
}

// await ends the test unless the condition comes true in time.
func (c *cluster) await(what string, condition func(*history) bool) {
	c.t.Helper()
	met := eventually(func() (met bool) {
		c.locked(func(h *history) {
			for _, r := range c.serving {
				c.requireAlive(r)
			}
			met = condition(h)
		})
		return met
	})
	if !met {
		c.t.Fatalf("waited %v for %s", patience, what)
	}
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
