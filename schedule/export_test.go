package schedule

import "time"

// StepClock moves the scheduler's wall clock and leaves its timer alone, as setting
// the system's clock does.
func (s *Scheduler) StepClock(by time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agenda.wallShift += by
}
