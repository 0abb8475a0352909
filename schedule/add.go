package schedule

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
)

// Add starts a schedule that is not in the configuration. It fires on this replica
// and runs in memory, even on a durable pool, and reloads leave it alone. The name
// must not be in use. Before the application has started, Add only registers it.
//
// remove ends the schedule, and may be repeated. It does not cancel or await a run
// that the pool has accepted.
func (s *Scheduler) Add(name string, when config.Schedule, task executor.Task) (remove func(), err error) {
	e, err := s.add(name, when, task)
	if err != nil {
		return nil, fmt.Errorf("schedule %q: %w", name, err)
	}
	return func() {
		s.mu.Lock()
		defer s.unlock()
		if s.entries[name] == e {
			s.removeLocked(e)
		}
	}, nil
}

func (s *Scheduler) add(name string, when config.Schedule, task executor.Task) (*entry, error) {
	switch {
	case name == "":
		return nil, errors.New("the name is empty")
	case !utf8.ValidString(name):
		return nil, errors.New("the name is not valid UTF-8, which a label in the metrics must be")
	case task == nil:
		return nil, errors.New("the task is a nil function")
	}
	pool, err := s.pools.Get(when.Pool)
	if err != nil {
		return nil, err
	}
	when.Pool, when.Disabled = pool.Settings().Name, isOff(when)
	if err := validate(when); err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.unlock()
	if s.stopped() {
		return nil, errStopped
	}
	if s.entries[name] != nil {
		return nil, errors.New("the name is in use")
	}
	e := s.newEntry(name, task)
	e.added, e.when = true, when
	s.entries[name] = e
	s.planFirstLocked(e, s.agenda.now(), when.InitialDelay)
	return e, nil
}

// validate holds a schedule to the rules of the file, as if on a pool in memory. It
// goes under a stand-in name, because a name in code need not be a valid key.
func validate(when config.Schedule) error {
	cfg := config.Config{
		Pools:     map[string]config.Pool{when.Pool: config.DefaultPool()},
		Schedules: map[string]config.Schedule{"added": when},
	}
	if err := cfg.Validate(); err != nil {
		paths := strings.NewReplacer("executors.schedules.added.", "", "executors.schedules.added: ", "")
		return errors.New(paths.Replace(err.Error()))
	}
	return nil
}
