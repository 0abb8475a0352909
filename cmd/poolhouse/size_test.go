package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func sized(t *testing.T, flags string) (settings executor.Settings, output string) {
	t.Helper()
	output, _ = invoke(t, exitOK, strings.Fields("size "+flags)...)
	return mustParse(t, output).Pools["work"].Settings, output
}

func TestSizeFollowsItsArithmetic(t *testing.T) {
	for _, c := range []struct {
		flags            string
		core, queue, max int
		working          string
	}{
		{"--usual 100 --peak 450 --time 70ms --wait 1s", 7, 100, 32, "450/s × 0.07s = 31.5, rounded up"},
		{"--usual 0.5 --time 3s --wait 10s", 2, 6, 2, "6.67, rounded down"},
		{"--usual 100 --peak 10 --time 1s --wait 0", 100, 0, 100, "raised to core"},
		{"--kind cpu --cpus 8", 9, 1000, 9, "8 + 1 = 9"},
		{"--kind io --cpus 4 --utilisation 80% --waiting 90ms --working 10ms", 32, 1000, 32, "4 × 0.8 × (1 + 90ms ÷ 10ms) = 32"},
	} {
		if s, output := sized(t, c.flags); s.Core != c.core || s.QueueCapacity != c.queue || s.Max != c.max || !strings.Contains(output, c.working) {
			t.Errorf("%s printed:\n%s", c.flags, output)
		}
	}
}

// play submits evenly spaced tasks, for 20 s at each rate, and counts the refused.
func play(t *testing.T, settings executor.Settings, perTask time.Duration, rates ...int) (refused int) {
	synctest.Test(t, func(t *testing.T) {
		pool, err := executor.New(settings)
		if err != nil {
			t.Fatal(err)
		}
		task := func(context.Context) error { time.Sleep(perTask); return nil }
		for _, rate := range rates {
			for range 20 * rate {
				time.Sleep(time.Second / time.Duration(rate))
				synctest.Wait() // a task that ends at this very moment frees its place first
				if err := pool.Execute(t.Context(), task); errors.Is(err, executor.ErrRejected) {
					refused++
				} else if err != nil {
					t.Fatal(err)
				}
			}
		}
		if err := pool.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
	return refused
}

func TestASizedPoolRefusesNoneOfItsLoad(t *testing.T) {
	for _, c := range []struct {
		usual, peak   int
		perTask, wait time.Duration
	}{
		{50, 200, 100 * time.Millisecond, time.Second},
		{10, 125, 330 * time.Millisecond, 2 * time.Second},
		{20, 100, 50 * time.Millisecond, 0},
	} {
		settings, output := sized(t, fmt.Sprintf("--usual %d --peak %d --time %v --wait %v", c.usual, c.peak, c.perTask, c.wait))
		if refused := play(t, settings, c.perTask, c.usual, c.peak, c.usual); refused > 0 {
			t.Errorf("%d tasks were refused by:\n%s", refused, output)
		}
		settings.Max--
		if play(t, settings, c.perTask, c.peak, c.peak) == 0 {
			t.Errorf("one worker fewer would do than in:\n%s", output)
		}
	}
}
