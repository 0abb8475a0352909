package part

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/poolhouse/poolhouse/durable/internal/replica"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/taskstore"
)

// Handler is what durable.Handler is defined as.
type Handler struct {
	taskID
	run func(ctx context.Context, args []byte) error
}

// NewHandler returns the handler of a task. run gets the arguments as JSON.
func NewHandler(pool, name string, run func(ctx context.Context, args []byte) error) Handler {
	return Handler{taskID{pool, name}, run}
}

// Pool returns the name of the task's pool, as it was given.
func (h Handler) Pool() string { return h.pool }

type taskID struct{ pool, name string }

// resolve checks the names, and replaces an empty pool name with the default pool's.
func (p *Part) resolve(id taskID) (taskID, *executor.Pool, error) {
	if id.name == "" || !utf8.ValidString(id.name) || strings.ContainsFunc(id.name, unicode.IsControl) {
		return id, nil, errors.New("a task needs a name from durable.Define, of text without control characters")
	}
	id.pool = cmp.Or(id.pool, p.defaultPool, p.pools.Config().Default)
	pool, err := p.pools.Get(id.pool)
	return id, pool, err
}

// Handle adds a handler. All calls come before Start.
func (p *Part) Handle(handler Handler) error {
	id, _, err := p.resolve(handler.taskID)
	if err != nil {
		return fmt.Errorf("durable: the handler of task %q: %w", id.name, err)
	}
	if handler.run == nil {
		return fmt.Errorf("durable: the handler of task %q is a nil function", id.name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, twice := p.handlers[id]; twice {
		return fmt.Errorf("durable: task %q of pool %q has two handlers; remove one, or give its task another name", id.name, id.pool)
	}
	p.handlers[id] = handler
	return nil
}

// handleStored passes the handlers of durable pools to the replica.
func (p *Part) handleStored(r *replica.Replica) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, handler := range p.handlers {
		if p.isDurable(id.pool) {
			r.Handle(id.pool, taskstore.TaskRoute(id.pool, id.name), replica.Handler{Name: id.name, Run: handler.run})
		}
	}
}

func (p *Part) isDurable(pool string) bool { return p.pools.Config().Pools[pool].Durable }
