package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// probe times tasks from the call that stores them to the start of their handler.
type probe struct {
	engine    *engine
	contender contender
	// elsewhere has a second service store the tasks, as another replica would.
	elsewhere bool
	pooled    bool // through PgBouncer

	producer     *service
	started      chan time.Time
	milliseconds []float64
}

// compareLatency samples all contenders at once, each on a database of its own. They
// are idle nearly all the time, so they hardly disturb each other.
func compareLatency(ctx context.Context, o options, engines []*engine) (err error) {
	var groups [][]*probe
	for _, e := range engines {
		for _, elsewhere := range []bool{false, true} {
			rivals := []*probe{{contender: poolhouse}, {contender: tunedRiver}, {contender: defaultRiver}}
			if e.pooled != nil {
				rivals = append(rivals, &probe{contender: contender{"poolhouse through PgBouncer", poolhouse.start}, pooled: true})
			}
			groups = append(groups, rivals)
			for _, p := range rivals {
				p.engine, p.elsewhere, p.started = e, elsewhere, make(chan time.Time, 1)
				stop, startErr := p.start(ctx)
				if startErr != nil {
					return startErr
				}
				defer func() { err = errors.Join(err, stop()) }()
			}
		}
	}
	sampling, samplingCtx := errgroup.WithContext(ctx)
	for i, p := range slices.Concat(groups...) {
		sampling.Go(func() error { return p.sample(samplingCtx, o.idle, rand.New(rand.NewPCG(1, uint64(i)))) })
	}
	if err := sampling.Wait(); err != nil {
		return err
	}

	printHeader("Milliseconds until an idle pool starts a task. The target is 150 at the 99th percentile.",
		"database", "stored by", "contender", "samples", "median", "99th percentile", "÷ tuned River's")
	storedBy := map[bool]string{false: "the same replica", true: "another replica"}
	for _, rivals := range groups {
		tuned := percentile(rivals[1].milliseconds, 99)
		for _, p := range rivals {
			slow := percentile(p.milliseconds, 99)
			fmt.Printf("| %s | %s | %s | %d | %.1f | %.1f | %.2f× |\n",
				p.engine.name, storedBy[p.elsewhere], p.contender.name, len(p.milliseconds), median(p.milliseconds), slow, slow/tuned)
		}
	}
	return nil
}

func (p *probe) start(ctx context.Context) (stop func() error, err error) {
	url, err := p.engine.newURL()
	if err != nil {
		return nil, err
	}
	if p.pooled {
		url = p.engine.pooled(url)
	}
	worker, err := p.contender.start(ctx, url, 8, func() { p.started <- time.Now() })
	if err != nil {
		return nil, err
	}
	if !p.elsewhere {
		p.producer = worker
		return worker.stop, nil
	}
	if p.producer, err = p.contender.start(ctx, url, 1, nil); err != nil {
		return nil, errors.Join(err, worker.stop())
	}
	return func() error { return worker.stopAfter(p.producer.stop) }, nil
}

func (p *probe) sample(ctx context.Context, duration time.Duration, random *rand.Rand) error {
	for end := time.Now().Add(duration); len(p.milliseconds) == 0 || time.Now().Before(end); {
		// The pause outlasts River's cooldown, and its length varies so that tasks come
		// at every point between two polls.
		if err := sleep(ctx, 100*time.Millisecond+time.Duration(random.Int64N(int64(100*time.Millisecond)))); err != nil {
			return err
		}
		stored := time.Now()
		if err := p.producer.store(ctx); err != nil {
			return err
		}
		select {
		case started := <-p.started:
			p.milliseconds = append(p.milliseconds, started.Sub(stored).Seconds()*1000)
		case <-time.After(time.Minute):
			return fmt.Errorf("%s on %s did not start a task within a minute", p.contender.name, p.engine.name)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
