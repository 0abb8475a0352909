package schedule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
)

// setJobs pairs the jobs with the configured schedules.
func (s *Scheduler) setJobs(jobs map[string]executor.Task) error {
	s.mu.Lock()
	defer s.unlock()
	cfg := s.inside.Config()
	if err := checkJobs(cfg, jobs); err != nil {
		return err
	}
	s.jobs = map[string]executor.Task{}
	maps.Copy(s.jobs, jobs)
	s.followLocked(cfg)
	return nil
}

func checkJobs(cfg *config.Config, jobs map[string]executor.Task) error {
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(cfg.Schedules)) {
		if _, found := jobs[name]; !found && !isOff(cfg.Schedules[name]) {
			faults = append(faults, fmt.Errorf("schedule %q has no job; add schedule.Job(%q, ...), "+
				"or without fx an entry in the jobs of schedule.Start, or set enabled: false", name, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		if _, found := cfg.Schedules[name]; !found {
			faults = append(faults, fmt.Errorf("job %q has no schedule; add executors.schedules.%s "+
				"with cron, fixedRate or fixedDelay (%s)", name, name, listSchedules(cfg.Schedules)))
		}
		if jobs[name] == nil {
			faults = append(faults, fmt.Errorf("job %q is a nil function", name))
		}
	}
	return errors.Join(faults...)
}

func listSchedules[V any](byName map[string]V) string {
	if len(byName) == 0 {
		return "there are no schedules"
	}
	return "the schedules are " + listSome(slices.Sorted(maps.Keys(byName)))
}

// listSome keeps a message short when there are thousands of schedules.
func listSome(items []string) string {
	const most = 20
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
