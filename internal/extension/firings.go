package extension

import (
	"context"
	"time"
)

// FiringStore is the durable store as the scheduler sees it. The source in the
// store's role implements it.
//
// Every replica's scheduler offers every firing of a schedule on a durable pool.
// The store keeps one of them, and some replica runs it as a stored task.
type FiringStore interface {
	// HandleFirings lets this replica run the schedule's stored firings.
	HandleFirings(pool, schedule string, handler FiringHandler)
	// StoreFiring stores the firing for that time, unless a replica has done so or
	// the schedule's last run is unfinished. It waits for the database.
	StoreFiring(ctx context.Context, pool, schedule string, due time.Time) (FiringResult, error)
	// LastFiring returns the latest time that any replica has offered for the
	// schedule, or the zero time for a new schedule. It waits for the database.
	LastFiring(ctx context.Context, schedule string) (time.Time, error)
}

// FiringHandler runs a schedule's stored firings on one replica.
type FiringHandler struct {
	// Run makes one attempt.
	Run func(ctx context.Context, due time.Time) error
	// Ended hears of a run that ended for good on this replica. err is nil for a success.
	Ended func(due time.Time, err error)
}

// FiringResult is what became of a firing that was offered to the store.
type FiringResult int

const (
	// FiringStored means that the firing is in the store, from this replica or another.
	FiringStored FiringResult = iota
	// FiringSkipped means that it will not run, because the last run was unfinished.
	FiringSkipped
)
