package admin

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

func TestMedianOfEqualDurationsIsThatDuration(t *testing.T) {
	for _, d := range []time.Duration{0, 13 * time.Millisecond, time.Second, 45 * time.Second, time.Hour} {
		var h inspect.Histogram
		for range 10 {
			h.Add(d)
		}
		if got := quantile(&h, 0.5); math.Abs(got-d.Seconds()) > 1e-9 {
			t.Errorf("the median of tasks of %v is %v s", d, got)
		}
	}
}

func TestQuantileIsInTheBucketOfTheTrueValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	bucketOf := func(d time.Duration) int {
		bucket, _ := slices.BinarySearch(inspect.Bounds[:], d)
		return bucket
	}
	for range 1000 {
		var h inspect.Histogram
		durations, scale := make([]time.Duration, 1+random.IntN(300)), math.Pow(10, 4+8*random.Float64())
		for i := range durations {
			durations[i] = time.Duration(scale * random.ExpFloat64())
			h.Add(durations[i])
		}
		slices.Sort(durations)
		for _, share := range []float64{0.5, 0.99} {
			want := durations[int(math.Ceil(share*float64(len(durations))))-1]
			got := time.Duration(quantile(&h, share) * float64(time.Second))
			if bucketOf(got+1) < bucketOf(want) || bucketOf(got-1) > bucketOf(want) {
				t.Fatalf("quantile %v of %v is %v, want about %v", share, h, got, want)
			}
		}
	}
}
