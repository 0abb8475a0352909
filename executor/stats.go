package executor

// Stats is a pool at one instant. In every snapshot,
//
//	Accepted = Queued + Active + Succeeded + Failed + Dropped
type Stats struct {
	// State is the pool's stage in life.
	State State

	// Workers is how many there are, busy or idle, and LargestWorkers the most
	// there have been at once.
	Workers, LargestWorkers int
	// Active is how many tasks are running, on workers or on their callers.
	Active int
	// Queued is how many tasks wait: for a worker, their key, their time, the rate
	// limit or the end of a pause.
	Queued int

	// Accepted and Rejected count the submissions that the pool took and
	// refused: for lack of room, after shutdown, or when a wait for room ended.
	Accepted, Rejected uint64
	// Succeeded, Failed and Dropped count how the accepted tasks ended.
	Succeeded, Failed, Dropped uint64
	// CallerRan counts the attempts run by [CallerRuns] or [Future.Join].
	CallerRan uint64
	// Panicked counts the failed tasks that panicked.
	Panicked uint64

	// Delayed is how many of the queued tasks wait for their due time or their retry.
	Delayed int
	// Retried counts the attempts that started after a task's first.
	Retried uint64
	// Paused is true between [Pool.Pause] and [Pool.Resume].
	Paused bool
}

// Stats returns a consistent snapshot.
func (p *Pool) Stats() Stats {
	p.lock()
	defer p.unlock()
	return p.statsLocked()
}

func (p *Pool) statsLocked() Stats {
	t := &p.tally
	stats := Stats{
		State:          p.state,
		Workers:        p.crew.workers.Len(),
		LargestWorkers: p.crew.largest,
		Active:         p.crew.active(),
		Queued:         p.queue.Len(),
		Accepted:       p.gate.accepted - t.handedBack,
		Rejected:       t.rejected,
		Succeeded:      t.succeeded,
		Failed:         t.failed,
		CallerRan:      t.callerRan,
		Panicked:       t.panicked,
		Delayed:        p.queue.Delayed(),
		Retried:        t.retried,
		Paused:         p.pace.paused,
	}
	for _, count := range t.dropped {
		stats.Dropped += count
	}
	return stats
}
