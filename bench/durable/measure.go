package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// warmUp is how long a contender works before its tasks are counted.
const warmUp = 500 * time.Millisecond

// interleave runs each of the trials once a round, in a new order each time, so that
// a machine's slow spells hit all alike. It returns each trial's results.
func interleave[Result any](rounds, trials int, run func(trial int) (Result, error)) ([][]Result, error) {
	random := rand.New(rand.NewPCG(1, 1))
	results := make([][]Result, trials)
	for range rounds {
		for _, trial := range random.Perm(trials) {
			result, err := run(trial)
			if err != nil {
				return nil, err
			}
			results[trial] = append(results[trial], result)
		}
	}
	return results, nil
}

// finishRate returns how many tasks a second are finished in the database, which
// held that many. Counting handlers' calls would favour whoever writes results late.
func (db *database) finishRate(ctx context.Context, window time.Duration, backlog int) (float64, error) {
	var counts [2]int
	var times [2]time.Time
	for i, wait := range []time.Duration{warmUp, window} {
		if err := sleep(ctx, wait); err != nil {
			return 0, err
		}
		times[i] = time.Now() // a query sees the table as it was when the query began
		count, err := db.finished(ctx)
		if err != nil {
			return 0, err
		}
		counts[i] = count
	}
	if counts[1] == backlog {
		return 0, errors.New("the backlog ran out during a round; use a shorter -window")
	}
	return float64(counts[1]-counts[0]) / times[1].Sub(times[0]).Seconds(), nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// percentile returns the smallest of the values that p percent of them do not exceed.
func percentile(values []float64, p float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p*float64(len(values))/100))-1]
}

func median(values []float64) float64 { return percentile(values, 50) }

func printHeader(title string, columns ...string) {
	fmt.Printf("\n%s\n\n| %s |\n|---%s|\n", title, strings.Join(columns, " | "), strings.Repeat("|---:", len(columns)-1))
}

// runApart has another process of this program run the trial, which it finds as JSON in that
// variable, and decodes what it prints.
func runApart[Trial, Result any](ctx context.Context, variable string, trial Trial, result *Result) error {
	program, programErr := os.Executable()
	encoded, err := json.Marshal(trial)
	if err = errors.Join(programErr, err); err != nil {
		return err
	}
	process := exec.CommandContext(ctx, program)
	process.Env, process.Stderr = append(os.Environ(), variable+"="+string(encoded)), os.Stderr
	output, err := process.Output()
	if err != nil {
		return err
	}
	return json.Unmarshal(output, result)
}
