package durabletest_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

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
