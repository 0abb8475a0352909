package adaptive

import "math"

// swing is how far run times move by themselves, as when large and small tasks come in runs.
// Taken for waiting, each slow run would cut the limit.
type swing struct {
	// size is the logarithm of the factor that is put down to that. falls counts the recent signs of it.
	size  float64
	falls int
}

// compare looks for a fall in run time that no lower limit explains. One or two are a change
// in the dependency, or other replicas backing off.
func (s *swing) compare(before, after cohort) {
	if before.times.count == 0 {
		return
	}
	fewer := max(1, before.running()/after.running())
	if before.times.over(after.times, 3.5) > 1.25*fewer*fewer {
		if s.falls++; s.falls > 2 {
			s.size = max(s.size, math.Log(before.times.over(after.times, 0)/fewer/fewer))
		}
	}
}

// fade is called once a period.
func (s *swing) fade() {
	if s.falls /= 2; s.falls == 0 {
		s.size = 0
	}
	s.size *= 0.9
}
