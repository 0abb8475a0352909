//go:build unix

package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

// runProcess calls Run in a process of its own, because Run waits for signals and
// may exit. It returns what that printed, and its exit status.
func runProcess(t *testing.T, cfg *config.Config, options ...fx.Option) (output string, status int) {
	t.Helper()
	const childVariable = "POOLHOUSE_TEST_CHILD"
	if os.Getenv(childVariable) != "" {
		lifecycle.Run(cfg, fx.NopLogger, fx.Supply(zap.NewExample()), fx.Options(options...))
		fmt.Println("Run returned")
		t.SkipNow()
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1", testkit.QuickExit)
	printed, err := child.CombinedOutput()
	if child.ProcessState == nil {
		t.Fatal(err)
	}
	return string(printed), child.ProcessState.ExitCode()
}

func wantInOrder(t *testing.T, output string, parts ...string) {
	t.Helper()
	rest := output
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("want %q in order, but %q is missing from:\n%s", parts, part, output)
		}
	}
}

func stopOnceStarted(options ...fx.ShutdownOption) fx.Option {
	return fx.Invoke(func(lc fx.Lifecycle, app fx.Shutdowner) {
		lc.Append(fx.StartHook(func() error { return app.Shutdown(options...) }))
	})
}

// backlog queues 99 tasks behind a hung one, and prints each call of the drop handler.
func backlog() fx.Option {
	save := executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) { fmt.Println("dead letter saved") })
	return fx.Options(
		lifecycle.Customize(func(fx.Lifecycle) registry.Option { return registry.WithPoolOptions(save) }),
		hook(fx.StartHook(func() (err error) {
			for range 100 {
				err = errors.Join(err, async.Run("email", func(ctx context.Context) { <-ctx.Done() }))
			}
			return err
		})))
}

func lastMail(ctx context.Context) error {
	<-executor.Stopping(ctx)
	fmt.Println("mail sent")
	return nil
}

func TestRunLetsTasksEndOnSIGTERMBeforeTheApplicationsHooks(t *testing.T) {
	terminate := func(lc fx.Lifecycle) {
		lc.Append(fx.StartStopHook(func() error {
			time.AfterFunc(20*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGTERM) })
			return async.Run("email", lastMail)
		}, func() { fmt.Println("server stopped") }))
	}
	output, status := runProcess(t, parse(t, "email: {core: 1, awaitTermination: 20s}"), fx.Module("server", fx.Invoke(terminate)))
	testkit.Equal(t, "status", status, 0)
	wantInOrder(t, output, `"signal":"terminated","stopTimeout":"40s"`, "mail sent", "server stopped", "drain ended", "Run returned")
	testkit.Equal(t, "warnings", strings.Count(output, `"warn"`), 0)
}

func TestRunReportsTheLossWhenAnEarlierHookUsesUpTheTimeout(t *testing.T) {
	output, status := runProcess(t, parse(t, "email: {core: 1, awaitTermination: 1m}"),
		backlog(), hook(fx.StopHook(func() { select {} })), stopOnceStarted(), fx.StopTimeout(50*time.Millisecond))
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, "remove the application's own fx.StopTimeout", "stop timeout passed", "1 running, 99 queued", "99 dropped, 1 cancelled")
	testkit.Equal(t, "drop handler calls", strings.Count(output, "dead letter saved"), 99)
}

func TestRunKeepsTheEndOfTheGracePeriodForTheReport(t *testing.T) {
	cfg := parse(t, "email: {core: 1}")
	cfg.GracePeriod = 2100 * time.Millisecond
	output, status := runProcess(t, cfg, backlog(), hook(fx.StopHook(func() { select {} })), stopOnceStarted())
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, "stop timeout passed", "99 dropped, 1 cancelled")
	testkit.Equal(t, "drop handler calls", strings.Count(output, "dead letter saved"), 99)
}

func TestRunDrainsAfterAStartThatTimedOut(t *testing.T) {
	submit := func(pools *registry.Registry) error { return injected(pools)("email", lastMail) }
	output, status := runProcess(t, parse(t, mailPools),
		fx.Invoke(submit), hook(fx.StartHook(func() { select {} })), fx.StartTimeout(50*time.Millisecond))
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, "mail sent", "drain ended")
}

func TestRunDrainsWhatConstructorsSubmittedBeforeAFailure(t *testing.T) {
	submit := func(pools *registry.Registry) error {
		return errors.Join(injected(pools)("email", lastMail), errors.New("no licence key"))
	}
	output, status := runProcess(t, parse(t, mailPools), fx.Module("mailer", fx.Invoke(submit)))
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, "mail sent", "drain ended")
}

func TestRunExitsWithTheShutdownersCode(t *testing.T) {
	_, status := runProcess(t, parse(t, mailPools), stopOnceStarted(fx.ExitCode(7)))
	testkit.Equal(t, "status", status, 7)
}

func TestRunSaysThatTheConfigurationIsNil(t *testing.T) {
	output, status := runProcess(t, nil, fx.WithLogger(func() fxevent.Logger { return &fxevent.ConsoleLogger{W: os.Stdout} }))
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, "the configuration is nil")
}

// terminatedWhileStarting sends the process SIGTERM from a start hook, which then takes that long.
func terminatedWhileStarting(takes time.Duration) fx.Option {
	return hook(fx.StartHook(func() error {
		defer time.Sleep(takes)
		return syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}))
}

func TestRunDrainsAfterSIGTERMDuringTheStart(t *testing.T) {
	output, status := runProcess(t, parse(t, mailPools), onStart(lastMail), terminatedWhileStarting(200*time.Millisecond))
	testkit.Equal(t, "status", status, 0)
	wantInOrder(t, output, "mail sent", "drain ended", "Run returned")
}

func TestRunCountsTheGracePeriodFromASignalDuringTheStart(t *testing.T) {
	cfg := parse(t, "email: {core: 1, awaitTermination: 1m}")
	cfg.GracePeriod = 3 * time.Second
	output, status := runProcess(t, cfg, backlog(), terminatedWhileStarting(1500*time.Millisecond))
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, `"stopTimeout":"0s"`, "99 dropped, 1 cancelled")
	testkit.Equal(t, "drop handler calls", strings.Count(output, "dead letter saved"), 99)
}

func TestRunCallsTheDropHandlersIfItOutlivesTheGracePeriod(t *testing.T) {
	cfg := parse(t, "email: {core: 1}")
	cfg.GracePeriod = 100 * time.Millisecond
	slowly := lifecycle.Customize(func(fx.Lifecycle) registry.Option {
		return registry.WithPoolOptions(executor.WithDropHandler(func(context.Context, executor.TaskInfo, error) { time.Sleep(time.Millisecond) }))
	})
	output, status := runProcess(t, cfg, backlog(), slowly,
		hook(fx.StopHook(func() { select {} })), stopOnceStarted(), fx.StopTimeout(200*time.Millisecond))
	testkit.Equal(t, "status", status, 1)
	testkit.Equal(t, "drop handler calls", strings.Count(output, "dead letter saved"), 99)
}

func TestRunsLogDoesNotEndByDenyingALoss(t *testing.T) {
	hung := onStart(func(ctx context.Context) error { <-ctx.Done(); return nil })
	output, status := runProcess(t, parse(t, "email: {core: 1, awaitTermination: 50ms}"),
		fx.Provide(new(database).open), lifecycle.DrainBefore[*database](), fx.Invoke(func(*database) {}), hung, terminatedWhileStarting(0))
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, "1 cancelled", `"lostWork":true`, "drain started", `"lostWork":true`)
	testkit.Equal(t, "lines that deny the loss", strings.Count(output, `"lostWork":false`), 0)
}

func TestRunSaysToRemoveTheModule(t *testing.T) {
	cfg := parse(t, mailPools)
	output, status := runProcess(t, cfg, fx.Module("app", lifecycle.Module(cfg)), lifecycle.StopTimeout(cfg))
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, "remove lifecycle.Module from the options of lifecycle.Run")
}

func TestRunAcceptsStopTimeout(t *testing.T) {
	cfg := parse(t, "email: {core: 1, awaitTermination: 20s}")
	output, status := runProcess(t, cfg, lifecycle.StopTimeout(cfg), stopOnceStarted())
	testkit.Equal(t, "status", status, 0)
	wantInOrder(t, output, `"stopTimeout":"40s"`, "Run returned")
	testkit.Equal(t, "warnings", strings.Count(output, `"warn"`), 0)
}

func TestRunTakesTasksFromInvocations(t *testing.T) {
	submit := fx.Invoke(func() error { return async.Run("email", lastMail) })
	output, status := runProcess(t, parse(t, mailPools), submit, fx.Module("nested", submit), stopOnceStarted())
	testkit.Equal(t, "status", status, 0)
	testkit.Equal(t, "mails", strings.Count(output, "mail sent"), 2)
}

func TestRunLogsTheRefusalsThatWereHeldBack(t *testing.T) {
	refuse := func(pool string) {
		for range 70 {
			_ = async.Run(pool, func() {})
		}
	}
	beforeThePools := lifecycle.Customize(func(fx.Lifecycle) registry.Option { refuse("email"); return registry.Option{} })
	deaf := onStart(func(context.Context) error { select {} }) // so that its pool never terminates
	output, _ := runProcess(t, parse(t, "email: {max: 1, queueCapacity: 0, awaitTermination: 0}"), beforeThePools, deaf,
		hook(fx.StartHook(func() { refuse("email"); refuse("sms") })), stopOnceStarted())
	testkit.Equal(t, "lines without a registry", strings.Count(output, "count=69"), 1)
	testkit.Equal(t, "lines of the pool and the registry", strings.Count(output, `"count":69`), 2)
}

func TestRunFailsIfATaskFailsBehindAHook(t *testing.T) {
	closed := make(chan struct{})
	output, status := runProcess(t, parse(t, "email: {awaitTermination: 200ms}"), hook(fx.StopHook(func() { close(closed) })),
		onStart(func(context.Context) error { <-closed; return errClosed }), stopOnceStarted())
	testkit.Equal(t, "status", status, 1)
	wantInOrder(t, output, "stop hook goes ahead", "1 failed after a stop hook")
}
