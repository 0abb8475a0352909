package registry_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

// sumIn adds up the numbers that stand before the words in the error's text.
func sumIn(err error, words string) (sum int64) {
	for _, match := range regexp.MustCompile(`(\d+) `+words).FindAllStringSubmatch(fmt.Sprint(err), -1) {
		n, _ := strconv.ParseInt(match[1], 10, 64)
		sum += n
	}
	return sum
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomPools(random *rand.Rand, names []string) string {
	var pools []string
	for _, name := range names {
		pools = append(pools, fmt.Sprintf("%s: {core: %d, awaitTermination: %s, retry: %d, rateLimit: %s, paused: %v}",
			name, 1+random.IntN(3), pick(random, "0", "1s", "5s", "30s", "30s"), 1+random.IntN(3),
			pick(random, "none", "none", "2/s"), random.IntN(8) == 0))
	}
	return strings.Join(pools, ", ")
}

func TestErrorCountsWhatTheHandlersHeardOfAndComesInTime(t *testing.T) {
	names := []string{"a", "b", "c"}
	for seed := range uint64(500) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var dropped, givenUp atomic.Int64
			handlerTakes := pick(random, 0, 10*time.Millisecond, time.Second)
			pools := randomPools(random, names)
			f := newFixture(t, pools, registry.WithPoolOptions(
				executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) {
					time.Sleep(handlerTakes)
					dropped.Add(1)
				}),
				executor.WithErrorHandler(func(_ context.Context, _ executor.TaskInfo, err error) {
					if errors.Is(err, errBounced) && errors.Is(err, executor.ErrShutdown) {
						givenUp.Add(1)
					}
				})))
			for range random.IntN(20) {
				busy, followUp, fails := work(time.Duration(random.IntN(2000))*time.Millisecond), pick(random, "", "", "a", "b"), random.IntN(4) == 0
				f.run(pick(random, names...), func(ctx context.Context) error {
					_ = busy(ctx)
					if followUp != "" {
						_ = f.submit(followUp, busy) // a stopped pool refuses it
					}
					if fails && ctx.Err() == nil {
						return errBounced
					}
					return nil
				}, executor.After(pick(random, 0, 0, 0, 3*time.Second)), executor.Key(pick(random, "", "", "k")))
			}

			err := wantBackWithin(t, pick(random, 2*time.Second, 10*time.Second, time.Minute), f.Shutdown)
			heard := dropped.Load()
			time.Sleep(time.Hour) // for the handlers that had not finished
			what := fmt.Sprintf("seed %d, %s, error %v: ", seed, pools, err)
			testkit.Equal(t, what+"dropped", sumIn(err, "dropped"), dropped.Load())
			if given := sumIn(err, "given up"); givenUp.Load() < given || givenUp.Load() > given+sumIn(err, "cancelled") {
				t.Errorf("%sthe handlers heard of %d retries that were given up", what, givenUp.Load())
			}
			if late := dropped.Load() - heard; late > sumIn(err, "whose") {
				t.Errorf("%s%d handlers returned later", what, late)
			}
		})
	}
}
