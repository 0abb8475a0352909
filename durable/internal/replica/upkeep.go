package replica

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/taskstore"
)

// longestUpkeepStop is how long River gets to hand its maintenance to another
// replica. If it cannot, its term simply runs out.
const longestUpkeepStop = time.Second

// keepUp runs River's maintenance, and restarts it when a reload changes how long
// tasks are kept.
func (r *Replica) keepUp() {
	log := slog.NewTextHandler(riverLog{r}, &slog.HandlerOptions{Level: slog.LevelError})
	for r.background.Err() == nil {
		keep := taskstore.RetentionOf(r.pools.Config())
		stop, err := r.store.StartUpkeep(keep, log)
		if err != nil {
			r.noteFailure("starting River's maintenance", err)
			r.sleep(r.timing.Beat)
			continue
		}
		for r.sleep(r.timing.Beat) {
			if keep != taskstore.RetentionOf(r.pools.Config()) {
				break
			}
		}
		ctx, cancel := context.WithTimeout(context.Background(), longestUpkeepStop)
		if err := stop(ctx); err != nil {
			r.noteFailure("stopping River's maintenance", err)
		}
		cancel()
	}
}

// riverLog passes each line that River logs to the replica's own log of failures.
type riverLog struct{ replica *Replica }

func (l riverLog) Write(line []byte) (int, error) {
	l.replica.noteFailure("River's maintenance", errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}
