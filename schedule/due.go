package schedule

import (
	"context"
	"time"
)

type dueKey struct{}

// Due returns the time that ctx's run is for. It is the same in every attempt,
// however long the run waited for its pool. For a cron schedule it is in the
// schedule's zone. Outside a run it is the zero time.
func Due(ctx context.Context) time.Time {
	if ctx == nil {
		return time.Time{}
	}
	due, _ := ctx.Value(dueKey{}).(time.Time)
	return due
}

func withDue(ctx context.Context, due time.Time) context.Context {
	return context.WithValue(ctx, dueKey{}, due)
}
