package durabletest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/async/asynctest"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/durabletest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

type order struct {
	ID     int
	secret string
}

var sendReceipt = durable.Define[order]("email", "send-receipt")

func TestBindRunsHandlersThroughJSONAndInFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got order
		pools := durabletest.Bind(t, sendReceipt.Handle(func(_ context.Context, o order) error { got = o; return nil }))
		began := time.Now()
		testkit.NoError(t, sendReceipt.Run(context.Background(), order{7, "not in the JSON"}, durable.After(time.Hour)))
		testkit.Equal(t, "failures", len(pools.Wait()), 0)
		testkit.Equal(t, "order", got, order{ID: 7})
		testkit.Equal(t, "waited", time.Since(began), time.Hour)
	})
}

func TestNewHasPoolsOfItsOwnAndADefault(t *testing.T) {
	t.Parallel()
	audit := durable.Define[int]("", "audit")
	pools := durabletest.New(t,
		sendReceipt.Handle(func(ctx context.Context, o order) error { return audit.Run(ctx, o.ID) }),
		audit.Handle(func(context.Context, int) error { return errors.New("the follow-up ran") }))
	testkit.NoError(t, sendReceipt.Run(pools.Context(), order{}))
	testkit.Mentions(t, errors.Join(pools.Wait()...), "the follow-up ran")
}

func TestHandleUsesTheServicesSettingsButNotItsStore(t *testing.T) {
	t.Chdir(t.TempDir())
	cfg, err := config.Parse([]byte(`executors: {pools: {email: {durable: true, retry: 3}}, schedules: {digest: {fixedRate: 1s, pool: email}}}`))
	testkit.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		pools := durabletest.Handle(t, asynctest.NewConfig(t, cfg),
			sendReceipt.Handle(func(context.Context, order) error { attempts++; return errors.New("down") }))
		testkit.NoError(t, sendReceipt.Run(pools.Context(), order{}))
		testkit.Equal(t, "failures", len(pools.Wait()), 1)
		testkit.Equal(t, "attempts", attempts, 3)
	})
	files, err := os.ReadDir(".")
	testkit.NoError(t, err)
	testkit.Equal(t, "files created", len(files), 0)
}

func TestRunOnPoolsFromAsynctestSaysToCallHandle(t *testing.T) {
	cfg, err := config.Parse([]byte("executors: {pools: {email: {max: 1, durable: true}}}"))
	testkit.NoError(t, err)
	pools := asynctest.BindConfig(t, cfg)
	testkit.Mentions(t, sendReceipt.Run(t.Context(), order{}), "durabletest.Handle(t, pools, handlers...)")
	durabletest.Handle(t, pools, sendReceipt.Handle(func(context.Context, order) error { return nil }))
	testkit.NoError(t, sendReceipt.Run(t.Context(), order{}))
}

func lookUp(t *testing.T, id durable.ID) durable.Info {
	t.Helper()
	info, err := durable.Lookup(t.Context(), id)
	testkit.NoError(t, err)
	return info
}

func TestWaitCoversABatchAndIgnoresWhatHasNoHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		summary, unhandled := durable.Define[string]("audit", "summary"), durable.Define[int]("email", "unhandled")
		var sent []int
		var counts durable.Progress
		pools := durabletest.Bind(t,
			sendReceipt.Handle(func(_ context.Context, o order) error {
				if time.Sleep(time.Hour); o.ID == 2 {
					return errors.New("bounced")
				}
				sent = append(sent, o.ID)
				return nil
			}),
			summary.Handle(func(ctx context.Context, _ string) error { counts = durable.Current(ctx).Batch; return nil }))
		testkit.NoError(t, errors.Join(unhandled.Run(t.Context(), 1, durable.Key("stuck")), sendReceipt.Run(t.Context(), order{ID: 9}, durable.Key("stuck"))))
		began := time.Now()
		batch, err := sendReceipt.SubmitAll(t.Context(), durable.Each([]order{{ID: 1}, {ID: 2}, {ID: 3}}),
			durable.Key("k"), durable.InTx(new(sql.Tx)), summary.Afterwards("a.csv"))
		testkit.NoError(t, err)
		testkit.Equal(t, "failures, mails, counts and time", fmt.Sprint(pools.Wait(), sent, counts, time.Since(began)), "[bounced] [1 3] {3 2 1 0} 3h0m0s")
		testkit.Equal(t, "the batch", lookUp(t, batch).State, durable.Failed)
	})
}

func TestYearsPassWithoutPollingAndEndedTasksExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const decade = 10 * 365 * 24 * time.Hour // polled every second, this test would time out
		durabletest.Bind(t, sendReceipt.Handle(func(ctx context.Context, o order) error { return durable.Save(ctx, o.ID) }))
		began := time.Now()
		first, firstErr := sendReceipt.Submit(t.Context(), order{ID: 1}, durable.Replace("cart"), durable.After(time.Hour))
		_, secondErr := sendReceipt.Submit(t.Context(), order{ID: 2}, durable.Replace("cart"), durable.After(decade))
		info, err := durable.Await(t.Context(), first)
		testkit.NoError(t, errors.Join(firstErr, secondErr, err))
		testkit.Equal(t, "result and time", fmt.Sprint(string(info.Saved), time.Since(began)), fmt.Sprint("2", decade))

		time.Sleep(23 * time.Hour)
		lookUp(t, first)
		time.Sleep(2 * time.Hour)
		_, err = durable.Lookup(t.Context(), first)
		testkit.Equal(t, "after keepFinished", errors.Is(err, durable.ErrNotFound), true)
		testkit.NoError(t, sendReceipt.Run(t.Context(), order{}, durable.After(time.Hour))) // it stays stored
	})
}

func TestCancelStopsARunningTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := durabletest.Bind(t, sendReceipt.Handle(func(ctx context.Context, _ order) error { <-ctx.Done(); return ctx.Err() }))
		id, err := sendReceipt.Submit(t.Context(), order{})
		synctest.Wait()
		testkit.Equal(t, "at first", lookUp(t, id).State, durable.Running)
		testkit.NoError(t, errors.Join(err, durable.Cancel(t.Context(), id)))
		testkit.Equal(t, "then", fmt.Sprint(pools.Wait(), lookUp(t, id).State), "[]cancelled")
	})
}

func TestTheFilesRatePauseAndDurableKeysHold(t *testing.T) {
	cfg, err := config.Parse([]byte(`executors: {pools: {email: {durable: true, max: 2, rateLimit: 1/m, queueCapacityPerKey: 1}, plain: {}}}`))
	testkit.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		var starts []time.Duration
		began := time.Now()
		pools := durabletest.Handle(t, asynctest.BindConfig(t, cfg), sendReceipt.Handle(func(context.Context, order) error {
			starts = append(starts, time.Since(began).Truncate(2*time.Second))
			return nil
		}))
		email, err := pools.Registry().Get("email")
		testkit.NoError(t, errors.Join(err, durable.Pause(t.Context(), "email")))
		email.Pause()
		for range 3 {
			testkit.NoError(t, sendReceipt.Run(t.Context(), order{}, durable.Key("k")))
		}
		time.AfterFunc(time.Hour, func() { _ = durable.Resume(t.Context(), "email") })
		time.AfterFunc(2*time.Hour, email.Resume)
		pools.Wait()
		testkit.Equal(t, "starts", fmt.Sprint(starts), "[2h0m0s 2h1m0s 2h2m0s]")
		_, err = durable.Define[int]("plain", "sum").Submit(t.Context(), 1)
		testkit.Mentions(t, err, "not durable")
	})
}

func TestAHandlersFuturesCanSaveAndItsClosuresCannot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := durabletest.Bind(t, sendReceipt.Handle(func(ctx context.Context, _ order) error {
			_ = async.RunContext(ctx, "email", func(ctx context.Context) error { return durable.Save(ctx, "closure") })
			future, err := async.Call(ctx, "email", func(ctx context.Context) (int, error) { return 0, durable.Save(ctx, "future") })
			if err == nil {
				_, err = future.Get(ctx)
			}
			time.Sleep(time.Second)
			return err
		}))
		id, err := sendReceipt.Submit(t.Context(), order{})
		testkit.NoError(t, err)
		testkit.Mentions(t, errors.Join(pools.Wait()...), "stored task's handler")
		testkit.Equal(t, "saved", string(lookUp(t, id).Saved), `"future"`)
	})
}

func TestAResumeInTheInstantOfThePauseCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ran := false
		pools := durabletest.Bind(t, sendReceipt.Handle(func(context.Context, order) error { ran = true; return nil }))
		testkit.NoError(t, errors.Join(durable.Pause(t.Context(), "email"), sendReceipt.Run(t.Context(), order{})))
		synctest.Wait()
		testkit.Equal(t, "ran while paused", ran, false)
		testkit.NoError(t, durable.Resume(t.Context(), "email"))
		pools.Wait()
		testkit.Equal(t, "ran", ran, true)
	})
}
