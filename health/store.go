package health

import (
	"fmt"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/health/internal/history"
	"github.com/poolhouse/poolhouse/internal/seam"
)

// lateInStore is how long a stored task may be due before its pool counts as backlogged.
const lateInStore = 5 * time.Second

func (e *exam) storeUnreachable() *finding {
	if !e.Config.Durable || !storeIsDown(e.snapshot) {
		return nil
	}
	return &finding{Diagnosis: diagnoseStore(e.snapshot), hindered: true}
}

func storeIsDown(snapshot *seam.Snapshot) bool {
	return snapshot.Store != nil && snapshot.Store.Error != ""
}

func diagnoseStore(snapshot *seam.Snapshot) Diagnosis {
	store := snapshot.Store
	return diagnosisOf(StoreUnreachable,
		fmt.Sprintf("The store at %s stopped answering %s: %s. No task can be stored or fetched.", store.Location, ago(snapshot.Time, store.DownSince), excerpt(store.Error)),
		Advice{Text: "Bring the database back, or the way to it. The stored tasks are kept, and the pool then recovers by itself."})
}

func (e *exam) backlogged() *finding {
	backlog := e.Backlog
	if backlog == nil {
		return nil
	}
	symptom := fmt.Sprintf("The store holds %s due, the oldest for %s.", tasks(backlog.Due), span(backlog.OldestDue))
	if len(backlog.Unhandled) > 0 {
		var names []string
		for _, name := range backlog.Unhandled[:min(len(backlog.Unhandled), 5)] {
			names = append(names, quoted(name))
		}
		return find(Backlogged, sentences(symptom, fmt.Sprintf("No live replica has a handler for %s.", strings.Join(names, ", "))),
			Advice{Text: "Deploy a replica that has the handler, or cancel those tasks with poolhouse tasks cancel."})
	}

	rise, grows := e.growth(func(s *history.Sample) int32 { return s.Backlog })
	grows = grows && backlog.OldestDue >= time.Second
	if !grows && (backlog.Due == 0 || backlog.OldestDue < lateInStore) {
		return nil
	}
	window := e.fair.Last(growthForAdvice)
	started := window.PerSecond(window.Counts().Started)
	atLimit := e.heldByRate() || started >= nearly*perSecond(e.Config.RateLimit)
	// The wait in the pool's own queue is left out, since these tasks wait in the store.
	run := e.runTime()
	verdict, cause := Backlogged, when(run.seconds > 0, fmt.Sprintf("Tasks run %s%s.", when(run.atLeast, "at least "), seconds(run.seconds)))
	if atLimit {
		cause = e.rateCause()
	}
	if !grows {
		if atLimit {
			verdict = RateLimited
		}
		return find(verdict, sentences(symptom, cause))
	}

	reason := sentences(symptom, fmt.Sprintf("The backlog is growing by %s tasks/s.", number(rise)), cause, e.slowdown())
	if !atLimit && busyWorkers(window) < float64(e.Config.Max)/2 {
		return find(verdict, reason, Advice{Text: "This replica's workers are mostly free, so more will not help. See whether the database is slow."})
	}
	// Other replicas may share the growth, but this one cannot know how many there are.
	l := load{rate: started + rise, steady: true, runTime: run}
	return find(verdict, sentences(reason, "More replicas would help too."), e.adviseSize(e.sizeFor(l), l)...)
}
