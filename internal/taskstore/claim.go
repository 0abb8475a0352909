package taskstore

import (
	"fmt"
	"strings"
)

// Ticket identifies one claim on one task. Each fetch has a token of its own, so a
// late result never matches a later claim, even one by the same replica.
type Ticket struct {
	ID    int64  `json:"id"`
	Token string `json:"token"`
}

// Token returns the token for a replica's nth fetch.
func Token(replica string, n uint64) string { return fmt.Sprintf("%s#%d", replica, n) }

// Replica returns the replica that made the claim.
func (t Ticket) Replica() string {
	return t.Token[:max(strings.LastIndexByte(t.Token, '#'), 0)]
}

// Claim is a task that a replica has fetched, and owes a [Result] for.
type Claim struct {
	Ticket
	Route
	// Attempt counts from 1. Crashes counts the replicas that died holding the task.
	Attempt, Crashes int
}
