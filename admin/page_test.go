package admin

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/executor"
)

func TestPageShowsWhereARealTaskIsStuck(t *testing.T) {
	h := newHandler(t, "email: {core: 1, queueCapacity: 4, stuckAfter: 1s}, spare: {core: 2, max: unbounded, queueCapacity: unbounded}")
	execute(t, h, "email", hang, executor.Name("send-receipt"))
	execute(t, h, "email", hang)

	for _, mount := range []struct{ name, pattern, api string }{
		{"subtree", "/debug/pools/", "/debug/pools/api"},
		{"exact path", "/pools", "/pools"},
	} {
		t.Run(mount.name, func(t *testing.T) {
			mux := http.NewServeMux()
			mux.HandleFunc(mount.pattern, func(w http.ResponseWriter, r *http.Request) {
				// The browser runs on the real clock, so the task must age on it.
				time.Sleep(worthAStack - time.Duration(getStatus(t, h).Pools[0].Running[0].Seconds*float64(time.Second)) + time.Millisecond)
				h.ServeHTTP(w, r)
			})
			page := render(t, mux, mount.pattern)
			page.expectText(t, "Pools email: stuck")
			page.pool("email").expectText(t, "send-receipt on email-1 has run for", "1 busy of 1", "Queue 1 of 4",
				"admin.hang helpers_test.go:", "[chan receive]", "executor.(*runner).run")
			page.pool("spare").expectText(t, "spare idle", "core 2 · max unbounded", "Queue 0, unbounded")
			if len(page.requests) < 3 || slices.ContainsFunc(page.requests[1:], func(path string) bool { return path != mount.api }) {
				t.Errorf("the browser asked for %v, want the page and then %s again and again", page.requests, mount.api)
			}
		})
	}
}

func TestPageTellsWhatIsWrongWithEachPool(t *testing.T) {
	// Each change is made to a busyPool at second n.
	tests := map[string]struct {
		change func(p *poolStatus, n uint64)
		want   []string
	}{
		"healthy": {func(*poolStatus, uint64) {}, []string{"healthy keeping up", "100/s completed", "1 ms waiting 40 ms running"}},
		"slow": {func(p *poolStatus, n uint64) { p.Queued, p.Ran.Seconds = 1, 300*float64(n) },
			[]string{"slow keeping up", "Tasks wait 1 ms and run 3 s."}},
		"behind": {func(p *poolStatus, n uint64) { p.Queued, p.Ran.Seconds = 20, 300*float64(n) }, []string{"behind queueing"}},
		"waiting": {func(p *poolStatus, n uint64) { p.Queued, p.Waited.Seconds = 50, 200*float64(n) },
			[]string{"waiting queueing", "Tasks wait 2 s and run 40 ms.", "raise core, or set growth: eager", "Queue 50 of 100"}},
		"keyed": {func(p *poolStatus, n uint64) { p.Active, p.Queued, p.Waited.Seconds = 1, 50, 200*float64(n) },
			[]string{"keyed queueing", "waiting for their keys"}},
		"full": {func(p *poolStatus, n uint64) { p.Workers, p.Active, p.Queued, p.CallerRan = 8, 11, 100, 30*n },
			[]string{"full saturated", "raise core and max", "8 busy of 8", "30/s on caller"}},
		"blocking": {func(p *poolStatus, _ uint64) { p.Blocked = 7 }, []string{"blocking saturated", "waiting for room: 7."}},
		"refusing": {func(p *poolStatus, n uint64) { p.Rejected, p.DroppedBy["evicted"] = 5*n, 2*n },
			[]string{"refusing refusing", "7/s refused", "dropped (evicted)"}},
		"recovered": {func(p *poolStatus, n uint64) { p.Rejected, p.DroppedBy["cancelled"] = 9, n },
			[]string{"recovered keeping up", "0/s refused", "9 rejected"}},
		"failing": {func(p *poolStatus, n uint64) { p.Succeeded, p.Failed = 75*n, 25*n }, []string{"25% of tasks are failing"}},
		"hung": {func(p *poolStatus, _ uint64) { p.Running = []taskStatus{{Seconds: 600}} },
			[]string{"hung stuck", "unnamed task on its caller has run for 10 min", "No stack yet"}},
		"patient": {func(p *poolStatus, _ uint64) { p.StuckAfterSeconds, p.Running = 3600, []taskStatus{{Seconds: 600}} },
			[]string{"patient keeping up"}},
		"restarted": {func(p *poolStatus, n uint64) { *p = busyPool(p.Name, n+1000*(1-min(1, n/3))) }, []string{"100/s completed"}},
		"closed":    {func(p *poolStatus, _ uint64) { p.State = "terminated" }, []string{"closed terminated"}},
	}
	page := render(t, script(func(w http.ResponseWriter, n uint64) {
		var pools []poolStatus
		for name, test := range tests {
			pool := busyPool(name, n)
			test.change(&pool, n)
			pools = append(pools, pool)
		}
		answer(w, n, pools...)
	}), "/")

	for name, test := range tests {
		page.pool(name).expectText(t, test.want...)
	}
	for _, drawn := range []string{`class="line" d="M[\d.]+,4.0L`, `class="fill" style="width: 50%;"`} {
		if !regexp.MustCompile(drawn).MatchString(page.pool("healthy").dom) {
			t.Errorf("no match for %s in %s", drawn, page.pool("healthy").dom)
		}
	}
	if garbled := regexp.MustCompile(`.{0,80}(NaN|Infinity|undefined|null|false)`).FindString(page.dom); garbled != "" {
		t.Errorf("the page has %s", garbled)
	}
}

func TestNamesAndErrorsStayText(t *testing.T) {
	const markup = `"></pre><img src=/injected onerror="document.body.remove()"><script>document.body.remove()</script>&amp;`
	page := render(t, script(func(w http.ResponseWriter, n uint64) {
		if n > 2 {
			http.Error(w, "error"+markup, http.StatusBadGateway)
			return
		}
		pool := busyPool("pool"+markup, n)
		pool.Running = []taskStatus{
			{Name: "name" + markup, Key: "key" + markup, Worker: "worker" + markup, Seconds: 600, Stack: "stack" + markup + "\nmain.call" + markup + "()\nfile"},
			{Name: "quick" + markup},
		}
		answer(w, n, pool, busyPool("__proto__", n))
	}), "/")

	for _, field := range []string{"pool", "name", "key", "worker", "stack", "quick", "out of date; trying again. 502 error"} {
		page.expectText(t, field+markup)
	}
	page.pool("__proto__").expectText(t, "keeping up")
	for _, element := range tag.FindAllString(page.dom, -1) {
		if strings.HasPrefix(element, "<img") || strings.HasPrefix(element, "<script") {
			t.Errorf("the page has the element %s", element)
		}
	}
}

func TestPageRecoversFromAnOutage(t *testing.T) {
	page := render(t, script(func(w http.ResponseWriter, n uint64) {
		if n <= 2 {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		answer(w, n, busyPool("email", n))
	}), "/")
	page.pool("email").expectText(t, "100/s completed")
	if !strings.Contains(page.dom, `role="alert" hidden=""`) {
		t.Errorf("the error is still shown: %s", page.dom)
	}
}

// script serves the real page, and has poll answer its nth request, from 1.
func script(poll func(w http.ResponseWriter, n uint64)) http.Handler {
	var n uint64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !wantsJSON(r) {
			servePage(w)
			return
		}
		n++
		poll(w, n)
	})
}

func answer(w http.ResponseWriter, second uint64, pools ...poolStatus) {
	_ = json.NewEncoder(w).Encode(status{Time: time.Unix(int64(second), 0), Pools: pools})
}

// busyPool runs 100 tasks a second, which wait 1 ms and run 40 ms.
func busyPool(name string, second uint64) poolStatus {
	tasks := 100 * second
	return poolStatus{
		Name: name, State: "running", Core: 4, Max: new(8), QueueCapacity: new(100), Policy: "abort", Growth: "queue-first",
		Workers: 4, LargestWorkers: 4, Active: 4, Accepted: tasks, Succeeded: tasks,
		DroppedBy: map[string]uint64{"discarded": 0, "evicted": 0, "queue_timeout": 0},
		Waited:    timeSpent{tasks, 0.1 * float64(second)},
		Ran:       timeSpent{tasks, 4 * float64(second)},
		Running:   []taskStatus{},
	}
}
