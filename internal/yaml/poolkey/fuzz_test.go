package poolkey_test

import (
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
)

func FuzzDuration(f *testing.F) {
	for seed := range strings.FieldsSeq("0 60 1m30s 1h0m10s 1.5d 1d12h 90_000ms 1500us PT0,5S P1DT2H PT P1M -1s 106751d23h 200000d 1d-1s") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := poolkey.ParseDuration(text)
		if want, goErr := time.ParseDuration(text); goErr == nil && (err != nil || got != want) {
			t.Fatalf("%q gave %v, %v, but Go reads %v", text, got, err, want)
		}
		if err != nil {
			return
		}
		if got < 0 && !strings.Contains(text, "-") {
			t.Fatalf("%q overflowed to %v", text, got)
		}
		if again, err := poolkey.ParseDuration(poolkey.FormatDuration(got)); err != nil || again != got {
			t.Fatalf("%q is %v, which reads back as %v, %v", text, got, again, err)
		}
	})
}

func FuzzRate(f *testing.F) {
	for seed := range strings.FieldsSeq("20/s 100/m 5/10s 1_000/hour 3/1.5d 7/PT1M none 0/s 0.5/s -1/s 5/0 5/-1s 20 / 1/s/s 99999999999999999999/s") {
		f.Add(seed)
	}
	key := poolkey.Spelling{Key: poolkey.RateLimit}
	f.Fuzz(func(t *testing.T, text string) {
		var pool, again poolkey.Pool
		if err := key.Set(&pool, text); err != nil {
			if strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("%q gave an error of several lines: %v", text, err)
			}
			return
		}
		if rate := pool.RateLimit; strings.Contains(text, "/") != (rate.Tasks > 0 && rate.Per > 0) {
			t.Fatalf("%q gave %+v", text, rate)
		}
		if err := key.Set(&again, key.Format(&pool)); err != nil || again != pool {
			t.Fatalf("%q is %+v, which reads back as %+v, %v", text, pool.RateLimit, again.RateLimit, err)
		}
	})
}
