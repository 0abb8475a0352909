package replica

import (
	"context"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/internal/chans"
	"github.com/poolhouse/poolhouse/internal/storage"
)

// This file brings the fetchers news of their pools: from the poll, or at once of what this replica has done.

// tell gives a fetcher news of work.
func (r *Replica) tell(pool string, news storage.News) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.fetchers[pool]
	if f.keys.followStore(news.MaxPerKey, r.timing.Beat); news.Unadmitted {
		f.keys.news++
		chans.Notify(f.keys.wake)
	}
	if news.Due {
		f.hasWork = true
		chans.Notify(f.wake)
	}
}

// poll asks for all pools in one query, so the load does not grow with their number.
func (r *Replica) poll() {
	for rest, pace := r.pollEvery, r.pacer(nil); pace(rest); {
		if rest = r.pollEvery; !chans.IsClosed(r.stopping) {
			if err := r.pollOnce(r.background); err != nil {
				r.noteFailure("looking for due tasks", err)
				rest = afterFailure
			}
		}
	}
}

func (r *Replica) pollOnce(ctx context.Context) error {
	var pools []storage.Interest
	var pauseCalls []int
	r.mu.Lock()
	for _, f := range r.fetchers {
		interest := storage.Interest{Pool: f.name}
		if f.hungry && !f.hasWork || r.watched != nil { // which is not asked again when f gets hungry
			interest.Routes = f.routesLocked()
		}
		pools, pauseCalls = append(pools, interest), append(pauseCalls, f.pauseCalls)
	}
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, r.timing.Query)
	defer cancel()
	answers, err := r.store.Poll(ctx, pools)
	for i, news := range answers {
		r.notePause(r.fetchers[pools[i].Pool], news.Paused, pauseCalls[i])
		r.tell(pools[i].Pool, news)
	}
	return err
}

// notePause takes what the store said after that many of the replica's own calls. A later call knows better.
func (r *Replica) notePause(f *fetcher, paused bool, pauseCalls int) {
	r.mu.Lock()
	changed := paused != f.paused && pauseCalls == f.pauseCalls
	if changed {
		f.paused = paused
	}
	r.mu.Unlock()
	if !changed {
		return
	}
	if chans.Notify(f.wake); paused {
		r.log.Warn("the pool is paused for all replicas; its stored tasks wait for poolhouse pools resume or durable.Resume", zap.String("pool", f.name))
	} else {
		r.log.Info("the pool is resumed for all replicas", zap.String("pool", f.name))
	}
}
