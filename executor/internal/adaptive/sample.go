package adaptive

import "math"

// sample sums up run times by their logarithms, so that a few slow calls do not drown the rest.
type sample struct{ count, sum, squares float64 }

func (s *sample) add(seconds float64, times int) {
	x, n := math.Log(seconds), float64(times)
	s.count, s.sum, s.squares = s.count+n, s.sum+n*x, s.squares+n*x*x
}

// learn adds a newer sample, which then makes up at least a quarter of s. One that clearly differs replaces it.
func (s *sample) learn(newer sample) {
	kept := min(1, 3*newer.count/s.count)
	if s.over(newer, 3) > 1 || newer.over(*s, 3) > 1 {
		kept = 0
	}
	*s = sample{kept*s.count + newer.count, kept*s.sum + newer.sum, kept*s.squares + newer.squares}
}

func (s sample) mean() float64 { return s.sum / s.count }

func (s sample) variance() float64 { return max(0, s.squares/s.count-s.mean()*s.mean()) }

// over returns how many times as long as other's the typical run time is, less that many
// standard errors. So with 2, it is nearly sure to be at least the result.
func (s sample) over(other sample, errors float64) float64 {
	variance := max(s.variance(), other.variance())
	return math.Exp(s.mean() - other.mean() - errors*math.Sqrt(variance/s.count+variance/other.count))
}
