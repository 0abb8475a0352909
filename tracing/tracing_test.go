package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/async"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
	"github.com/poolhouse/poolhouse/schedule"
	"github.com/poolhouse/poolhouse/tracing"
)

// service has the pool "mail", and a request whose span is never exported.
type service struct {
	pools    *registry.Registry
	mail     *executor.Pool
	request  context.Context
	exporter *tracetest.InMemoryExporter
}

func parse(t *testing.T, executors string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte("executors: {default: mail, " + executors + "}"))
	testkit.NoError(t, err)
	return cfg
}

func traced(t *testing.T, executors string, test func(*testing.T, service), options ...executor.Option) {
	synctest.Test(t, func(t *testing.T) {
		s := service{exporter: tracetest.NewInMemoryExporter()}
		provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(s.exporter))
		var err error
		s.pools, err = registry.New(parse(t, executors),
			registry.WithLogger(zap.NewNop()), tracing.Option(provider), registry.WithPoolOptions(options...))
		testkit.NoError(t, err)
		s.mail, err = s.pools.Get("mail")
		testkit.NoError(t, err)
		s.request, _ = provider.Tracer("test").Start(t.Context(), "request")
		test(t, s)
		testkit.NoError(t, s.pools.Shutdown(t.Context()))
	})
}

// spans waits for the pool's work, and checks how many spans it left.
func (s service) spans(t *testing.T, want int) tracetest.SpanStubs {
	t.Helper()
	testkit.NoError(t, s.pools.WaitIdle(t.Context()))
	spans := s.exporter.GetSpans()
	if len(spans) != want {
		t.Fatalf("got %d spans, want %d: %+v", len(spans), want, spans)
	}
	return spans
}

func (s service) checkParent(t *testing.T, span tracetest.SpanStub) {
	t.Helper()
	request := trace.SpanContextFromContext(s.request)
	testkit.Equal(t, "parent", span.Parent.SpanID(), request.SpanID())
	testkit.Equal(t, "trace", span.SpanContext.TraceID(), request.TraceID())
}

func valueOf(attributes []attribute.KeyValue, key attribute.Key) attribute.Value {
	set := attribute.NewSet(attributes...)
	value, _ := set.Value(key)
	return value
}

func sleep(d time.Duration) executor.Task {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestATaskIsASpanUnderItsSubmitters(t *testing.T) {
	traced(t, "pools: {mail: {max: 1}}", func(t *testing.T, s service) {
		var inside trace.SpanContext
		testkit.NoError(t, s.mail.Execute(t.Context(), sleep(3*time.Second)))
		testkit.NoError(t, s.mail.Execute(s.request, func(ctx context.Context) error {
			inside = trace.SpanContextFromContext(ctx)
			time.Sleep(time.Second)
			return nil
		}, executor.Name("receipt")))

		spans := s.spans(t, 2)
		testkit.Equal(t, "name of an unnamed task's span", spans[0].Name, "mail")
		span := spans[1]
		s.checkParent(t, span)
		testkit.Equal(t, "name", span.Name, "receipt")
		testkit.Equal(t, "span in the task's context", inside.SpanID(), span.SpanContext.SpanID())
		testkit.Equal(t, "duration", span.EndTime.Sub(span.StartTime), time.Second)
		testkit.Equal(t, "status", span.Status.Code, codes.Unset)
		testkit.Equal(t, "pool", valueOf(span.Attributes, "poolhouse.pool").AsString(), "mail")
		testkit.Equal(t, "task", valueOf(span.Attributes, "poolhouse.task").AsString(), "receipt")
		testkit.Equal(t, "attempt", valueOf(span.Attributes, "poolhouse.attempt").AsInt64(), 1)
		testkit.Equal(t, "queued", valueOf(span.Attributes, "poolhouse.queued_seconds").AsFloat64(), 3)
	})
}

func TestEachAttemptIsASpanWhoseWaitCountsFromItsDueTime(t *testing.T) {
	traced(t, "pools: {mail: {max: 1, retry: {attempts: 2, backoff: 5s, jitter: 0}}}", func(t *testing.T, s service) {
		testkit.NoError(t, s.mail.Execute(s.request, func(ctx context.Context) error {
			if executor.Attempt(ctx) == 1 {
				return errors.New("busy")
			}
			return nil
		}, executor.After(time.Second)))
		// This holds the only worker until 2 s after the retry is due.
		testkit.NoError(t, s.mail.Execute(t.Context(), sleep(6*time.Second), executor.After(2*time.Second)))

		spans := s.spans(t, 3)
		for i, span := range []tracetest.SpanStub{spans[0], spans[2]} {
			s.checkParent(t, span)
			testkit.Equal(t, "attempt", valueOf(span.Attributes, "poolhouse.attempt").AsInt64(), int64(i+1))
			testkit.Equal(t, "queued", valueOf(span.Attributes, "poolhouse.queued_seconds").AsFloat64(), []float64{0, 2}[i])
			testkit.Equal(t, "status", span.Status.Code, []codes.Code{codes.Error, codes.Unset}[i])
		}
	})
}

func explode(context.Context) error { panic("boom") }

func TestEveryKindOfFailureSetsTheStatus(t *testing.T) {
	for want, task := range map[string]executor.Task{
		"no such user":                   func(context.Context) error { return errors.New("no such user") },
		"bad \uFFFD byte":                func(context.Context) error { return errors.New("bad \xff byte") },
		"panic: boom":                    explode,
		"the task called runtime.Goexit": func(context.Context) error { runtime.Goexit(); return nil },
	} {
		traced(t, "pools: {mail: {max: 1}}", func(t *testing.T, s service) {
			testkit.NoError(t, s.mail.Execute(s.request, task))
			span := s.spans(t, 1)[0]
			testkit.Equal(t, "status", span.Status, sdktrace.Status{Code: codes.Error, Description: want})
			testkit.Equal(t, "event", valueOf(span.Events[0].Attributes, "exception.message").AsString(), want)
			testkit.Equal(t, "failed", s.mail.Stats().Failed, 1)
		})
	}
}

func TestASnoozeIsNoErrorInItsSpan(t *testing.T) {
	traced(t, "pools: {mail: {max: 1}}", func(t *testing.T, s service) {
		errs := []error{executor.Snooze(time.Second), nil}
		testkit.NoError(t, s.mail.Execute(s.request, func(context.Context) (err error) { err, errs = errs[0], errs[1:]; return err }))
		for i, span := range s.spans(t, 2) {
			testkit.Equal(t, "status", span.Status, sdktrace.Status{})
			testkit.Equal(t, "snoozed", valueOf(span.Attributes, "poolhouse.snoozed").AsBool(), i == 0)
		}
	})
}

func TestAPanicKeepsItsValueAndStack(t *testing.T) {
	traced(t, "pools: {mail: {max: 1}}", func(t *testing.T, s service) {
		future, err := executor.Submit(s.request, s.mail, func(ctx context.Context) (int, error) { return 0, explode(ctx) })
		testkit.NoError(t, err)
		_, err = future.Get(t.Context())
		crash, ok := errors.AsType[*executor.PanicError](err)
		if !ok || crash.Value != "boom" {
			t.Fatalf("got %v, want the panic", err)
		}
		inSpan := valueOf(s.spans(t, 1)[0].Events[0].Attributes, "exception.stacktrace").AsString()
		for _, stack := range []string{string(crash.Stack), inSpan} {
			if !strings.Contains(stack, "tracing_test.explode") {
				t.Errorf("the stack does not show where the panic began:\n%s", stack)
			}
		}
	})
}

func TestARefusalOrADropIsASpanInError(t *testing.T) {
	for policy, want := range map[string]string{"abort": "task rejected", "discard": "task dropped"} {
		traced(t, "pools: {mail: {max: 1, queueCapacity: 0, policy: "+policy+"}}", func(t *testing.T, s service) {
			testkit.NoError(t, s.mail.Execute(t.Context(), sleep(time.Second)))
			err := s.mail.Execute(s.request, sleep(0), executor.Name("receipt"))
			testkit.Equal(t, "refused", errors.Is(err, executor.ErrRejected), policy == "abort")

			span := s.spans(t, 2)[0]
			s.checkParent(t, span)
			testkit.Equal(t, "task", valueOf(span.Attributes, "poolhouse.task").AsString(), "receipt")
			testkit.Equal(t, "status", span.Status.Code, codes.Error)
			testkit.Mentions(t, errors.New(span.Status.Description), want)
		})
	}
}

func TestAContextFilterDoesNotCutTheTrace(t *testing.T) {
	hideAll := executor.WithContextFilter(func(context.Context) context.Context { return context.Background() })
	traced(t, "pools: {mail: {max: 1}}", func(t *testing.T, s service) {
		testkit.NoError(t, s.mail.Execute(s.request, sleep(0)))
		s.checkParent(t, s.spans(t, 1)[0])
	}, hideAll)
}

func TestAScheduledRunStartsATraceAndItsRetryLinksToIt(t *testing.T) {
	const executors = "pools: {mail: {retry: 2}}, schedules: {digest: {fixedRate: 1m}}"
	traced(t, executors, func(t *testing.T, s service) {
		_, err := schedule.Start(s.pools, map[string]executor.Task{"digest": func(context.Context) error { return errors.New("busy") }})
		testkit.NoError(t, err)
		time.Sleep(90 * time.Second)

		spans, traces := s.spans(t, 4), map[trace.TraceID]bool{}
		for i, span := range spans {
			traces[span.SpanContext.TraceID()] = true
			testkit.Equal(t, "name", span.Name, "digest")
			testkit.Equal(t, "has a parent", span.Parent.IsValid(), false)
			testkit.Equal(t, "links", len(span.Links), i%2)
		}
		testkit.Equal(t, "traces", len(traces), 4)
		testkit.Equal(t, "link", spans[1].Links[0].SpanContext.SpanID(), spans[0].SpanContext.SpanID())
	})
}

func TestTheModulesSpanIsOutsideTheApplicationsDecorators(t *testing.T) {
	var order []string
	decorator := func(name string) registry.Option {
		return registry.WithPoolOptions(executor.WithDecorator(func(_ context.Context, _ executor.TaskInfo, next executor.Task) executor.Task {
			return func(ctx context.Context) error {
				order = append(order, fmt.Sprint(name, " ", trace.SpanFromContext(ctx).IsRecording()))
				return next(ctx)
			}
		}))
	}
	var pools *registry.Registry
	app := fx.New(fx.NopLogger, fx.Supply(zap.NewNop(), sdktrace.NewTracerProvider()), fx.Populate(&pools),
		lifecycle.Module(parse(t, "pools: {mail: {}}"), lifecycle.WithoutGlobal(), lifecycle.WithRegistryOptions(decorator("given"))),
		lifecycle.Customize(func(fx.Lifecycle) registry.Option { return decorator("customized") }), tracing.Module())
	testkit.NoError(t, app.Start(t.Context()))
	testkit.NoError(t, async.RunContext(async.WithRegistry(t.Context(), pools), "mail", func() {}))
	testkit.NoError(t, app.Stop(t.Context()))
	testkit.Equal(t, "decorators, and whether each was in the span", fmt.Sprint(order), "[given true customized true]")
}

func TestModuleFindsTheProvider(t *testing.T) {
	for name, provide := range map[string]func(*sdktrace.TracerProvider) fx.Option{
		"interface": func(p *sdktrace.TracerProvider) fx.Option {
			return fx.Provide(func() trace.TracerProvider { return p })
		},
		"SDK":    func(p *sdktrace.TracerProvider) fx.Option { return fx.Supply(p) },
		"global": func(p *sdktrace.TracerProvider) fx.Option { otel.SetTracerProvider(p); return fx.Options() },
	} {
		t.Run(name, func(t *testing.T) {
			exporter := tracetest.NewInMemoryExporter()
			var pools *registry.Registry
			app := fx.New(fx.NopLogger, fx.Supply(zap.NewNop()), lifecycle.Module(parse(t, "pools: {mail: {max: 1}}")),
				tracing.Module(), provide(sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))), fx.Populate(&pools))
			testkit.NoError(t, app.Start(t.Context()))
			mail, err := pools.Get("mail")
			testkit.NoError(t, err)
			testkit.NoError(t, mail.Execute(t.Context(), sleep(0)))
			testkit.NoError(t, app.Stop(t.Context()))
			testkit.Equal(t, "spans", len(exporter.GetSpans()), 1)
		})
	}
}

func TestATaskThatResubmitsItselfKeepsNoEarlierSpan(t *testing.T) {
	traced(t, "pools: {mail: {max: 1}}", func(t *testing.T, s service) {
		var first weak.Pointer[byte]
		hops, freed := 0, make(chan bool)
		var again executor.Task
		again = func(ctx context.Context) error {
			if hops++; hops == 1 {
				first = weak.Make((*byte)(reflect.ValueOf(trace.SpanFromContext(ctx)).UnsafePointer()))
			}
			if hops < 10 {
				return s.mail.Execute(ctx, again)
			}
			runtime.GC()
			freed <- first.Value() == nil
			return nil
		}
		testkit.NoError(t, s.mail.Execute(s.request, again))
		testkit.Equal(t, "the first span was freed", <-freed, true)
		spans := s.spans(t, 10)
		testkit.Equal(t, "the last span's parent", spans[9].Parent.SpanID(), spans[8].SpanContext.SpanID())
	})
}
