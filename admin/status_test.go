package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

// Scripts rely on these fields: add to them, but never rename or remove one.
const wantJSON = `{"time": "2000-01-01T00:00:04.5Z", "pools": [
	{
		"name": "cached", "state": "running",
		"core": 0, "max": null, "queueCapacity": null, "policy": "abort", "growth": "eager", "stuckAfterSeconds": 0,
		"workers": 0, "largestWorkers": 0, "active": 0, "queued": 0, "blocked": 0,
		"accepted": 0, "rejected": 0, "succeeded": 0, "failed": 0, "panicked": 0, "callerRan": 0, "dropped": 0,
		"droppedBy": {"cancelled": 0, "discarded": 0, "evicted": 0, "queue_timeout": 0, "shutdown": 0},
		"waited": {"count": 0, "seconds": 0}, "ran": {"count": 0, "seconds": 0},
		"running": []
	},
	{
		"name": "email", "state": "running",
		"core": 1, "max": 1, "queueCapacity": 3, "policy": "discard", "growth": "queue-first", "stuckAfterSeconds": 30,
		"workers": 1, "largestWorkers": 1, "active": 1, "queued": 1, "blocked": 0,
		"accepted": 6, "rejected": 0, "succeeded": 1, "failed": 2, "panicked": 1, "callerRan": 0, "dropped": 1,
		"droppedBy": {"cancelled": 0, "discarded": 1, "evicted": 0, "queue_timeout": 0, "shutdown": 0},
		"waited": {"count": 4, "seconds": 12}, "ran": {"count": 3, "seconds": 4},
		"running": [{"name": "send", "key": "ann", "worker": "email-1", "seconds": 0.5, "stack": ""}]
	}
]}`

func TestJSONKeepsItsShape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, `
			email: {core: 1, queueCapacity: 3, policy: discard, stuckAfter: 30s},
			cached: {core: 0, max: unbounded, queueCapacity: unbounded, growth: eager}`)
		execute(t, h, "email", sleep(4*time.Second))
		execute(t, h, "email", func(context.Context) error { return errors.New("no") })
		execute(t, h, "email", func(context.Context) error { panic("no") })
		execute(t, h, "email", hang, executor.Name("send"), executor.Key("ann"))
		execute(t, h, "email", hang) // discarded
		time.Sleep(4500 * time.Millisecond)
		execute(t, h, "email", hang)

		var want bytes.Buffer
		if err := json.Compact(&want, []byte(wantJSON)); err != nil {
			t.Fatal(err)
		}
		if got := request(h, http.MethodGet, "/api").Body.String(); got != want.String()+"\n" {
			t.Errorf("got\n%swant\n%s", got, &want)
		}
	})
}

func TestOnlyTheLongestTasksAreListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {core: 8}")
		for i := range 8 {
			execute(t, h, "email", hang, executor.Name(strconv.Itoa(i)))
			time.Sleep(time.Millisecond)
		}
		var names []string
		for _, task := range getStatus(t, h).Pools[0].Running {
			names = append(names, task.Name)
		}
		if want := []string{"0", "1", "2", "3", "4"}; !slices.Equal(names, want) {
			t.Errorf("got %v, want %v", names, want)
		}
	})
}

func TestPoolAddedByAReloadIsListedAndTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "email: {}")
		if err := h.pools.Apply(configOf("email: {}, added: {}")); err != nil {
			t.Fatal(err)
		}
		execute(t, h, "added", hang)
		time.Sleep(time.Hour)
		if pool := getStatus(t, h).Pools[0]; pool.Name != "added" || pool.Running[0].Seconds != 3600 {
			t.Errorf("got %+v", pool)
		}
	})
}
