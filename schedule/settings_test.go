package schedule_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestAScheduleHasTheSettingsUnderItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts []time.Time
		s := newService(t, "main: {taskTimeout: 1s, tasks: {job: {taskTimeout: 5s, retry: {attempts: 3, jitter: 0}}}}", "job: {fixedRate: 1h}")
		s.start(jobs{"job": func(ctx context.Context) error {
			starts = append(starts, time.Now())
			<-ctx.Done()
			return ctx.Err()
		}})
		sleepUntil(time.Minute)
		testkit.Equal(t, "attempts", offsets(starts), offsets([]time.Time{midnight, midnight.Add(6 * time.Second), midnight.Add(13 * time.Second)}))
	})
}
