package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	htmltemplate "html/template"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	texttemplate "text/template"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

func TestEveryWiringStopsServerThenPoolsThenDatabase(t *testing.T) {
	placements := map[string]func(module, rest fx.Option) fx.Option{
		"first":        func(module, rest fx.Option) fx.Option { return fx.Options(module, rest) },
		"last":         func(module, rest fx.Option) fx.Option { return fx.Options(rest, module) },
		"nested first": func(module, rest fx.Option) fx.Option { return fx.Options(fx.Module("infra", module), rest) },
		"nested last": func(module, rest fx.Option) fx.Option {
			return fx.Options(fx.Module("app", rest), fx.Module("infra", fx.Module("pools", module)))
		},
	}
	databases := map[string]func(*database) fx.Option{
		"lazy":  func(db *database) fx.Option { return fx.Provide(db.open) },
		"eager": func(db *database) fx.Option { return fx.Options(fx.Provide(db.open), fx.Invoke(func(*database) {})) },
		"eager in a module": func(db *database) fx.Option {
			return fx.Module("db", fx.Provide(db.open), fx.Invoke(func(*database) {}))
		},
		"annotated": func(db *database) fx.Option {
			return fx.Provide(fx.Annotate(func() *database { return db }, fx.OnStop(func(db *database) { db.close() })))
		},
		"built on the pools": func(db *database) fx.Option {
			return fx.Provide(func(lc fx.Lifecycle, _ *registry.Registry) *database { return db.open(lc) })
		},
	}
	servers := map[string]fx.Option{
		"injected":             fx.Options(fx.Provide(injected), fx.Invoke(serve)),
		"global":               fx.Options(fx.Provide(global), fx.Invoke(serve)),
		"injected in a module": fx.Module("server", fx.Provide(injected), fx.Invoke(serve)),
		"global in a module":   fx.Module("server", fx.Provide(global), fx.Invoke(serve)),
	}
	for placement, place := range placements {
		for databaseKind, provide := range databases {
			for serverKind, server := range servers {
				t.Run(placement+"/"+databaseKind+"/"+serverKind, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						db := &database{}
						app := start(t, place(lifecycle.Module(parse(t, mailPools)), fx.Options(provide(db), server)),
							lifecycle.DrainBefore[*database]())
						wantCleanStop(app, db)
					})
				})
			}
		}
	}
}

func wantCleanStop(app application, db *database) {
	app.t.Helper()
	testkit.NoError(app.t, app.stop())
	testkit.Equal(app.t, "records", db.records.Load(), mailsPerServer)
	testkit.Equal(app.t, "closed", db.closed.Load(), true)
	app.loggedNothing()
	wantUnbound(app.t)
}

// service has no DrainBefore.
func service(t *testing.T, db *database) fx.Option {
	return fx.Options(lifecycle.Module(parse(t, mailPools)), fx.Provide(db.open, global), fx.Invoke(serve))
}

func TestRegistryThatNeedsTheDrainedValueIsBuiltOnce(t *testing.T) {
	for name, needsDatabase := range map[string]fx.Option{
		"logger": fx.Decorate(func(log *zap.Logger, _ *database) *zap.Logger { return log }),
		"handler": lifecycle.Customize(func(db *database) registry.Option {
			return registry.WithPoolOptions(executor.WithErrorHandler(func(ctx context.Context, _ executor.TaskInfo, _ error) {
				_ = db.write(ctx)
			}))
		}),
	} {
		for first, invoke := range map[string]any{"database": func(*database) {}, "registry": func(*registry.Registry) {}} {
			t.Run(name+"/"+first+" first", func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					db := &database{}
					// Each registry that is built logs this pool's warning.
					cfg := parse(t, mailPools+", odd: {core: 1, max: 2, queueCapacity: unbounded}")
					app := start(t, fx.Module("early", fx.Invoke(invoke)), lifecycle.Module(cfg), needsDatabase,
						lifecycle.DrainBefore[*database](), fx.Provide(db.open, injected), fx.Invoke(serve))
					app.loggedOnce(zap.WarnLevel, "never reached")
					app.logs.TakeAll()
					wantCleanStop(app, db)
				})
			})
		}
	}
}

func TestDrainBeforeCannotShareItsType(t *testing.T) {
	for _, other := range []fx.Option{fx.Decorate(func(db *database) *database { return db }), fx.Replace(&database{})} {
		testkit.Mentions(t, build(t, service(t, &database{}), lifecycle.DrainBefore[*database](), other).Err(), "already decorated")
	}
}

func TestDrainHookServesWhereDrainBeforeCannot(t *testing.T) {
	for name, wire := range map[string]func(*database) fx.Option{
		"own decorator": func(db *database) fx.Option {
			return fx.Options(fx.Provide(db.open), fx.Decorate(func(db *database, lc fx.Lifecycle, drain lifecycle.DrainHook) *database {
				lc.Append(fx.Hook{OnStop: drain})
				return db
			}))
		},
		"constructor in a module": func(db *database) fx.Option {
			return fx.Module("db", fx.Provide(func(lc fx.Lifecycle, drain lifecycle.DrainHook) *database {
				db.open(lc)
				lc.Append(fx.Hook{OnStop: drain})
				return db
			}))
		},
		"closed by a consumer": func(db *database) fx.Option {
			return fx.Options(fx.Supply(db), fx.Invoke(func(db *database, lc fx.Lifecycle, drain lifecycle.DrainHook) {
				lc.Append(fx.StopHook(db.close))
				lc.Append(fx.Hook{OnStop: drain})
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := &database{}
				wantCleanStop(start(t, lifecycle.Module(parse(t, mailPools)), wire(db), fx.Provide(global), fx.Invoke(serve)), db)
			})
		})
	}
}

func TestDrainBeforeThatNeverTookEffectIsWarnedOf(t *testing.T) {
	for want, option := range map[string]fx.Option{
		"*lifecycle_test.database":           fx.Module("nested", lifecycle.DrainBefore[*database]()),
		"io.Closer":                          lifecycle.DrainBefore[io.Closer](),
		`*lifecycle_test.database name:"rw"`: lifecycle.DrainBefore[*database](`name:"rw"`),
		"*template.Template": fx.Options( // two types that print alike
			lifecycle.DrainBefore[*htmltemplate.Template](), lifecycle.DrainBefore[*texttemplate.Template](),
			fx.Supply(texttemplate.New("used")), fx.Invoke(func(*texttemplate.Template) {})),
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				app := start(t, service(t, &database{}), option)
				testkit.Equal[any](t, "type", app.loggedOnce(zap.WarnLevel, "never took effect")["type"], want)
			})
		})
	}
}

func TestDrainBeforeTakesATagForEachNamedValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rw, ro := &database{}, &database{}
		app := start(t,
			lifecycle.Module(parse(t, "email: {core: 8}, audit: {core: 1}")), fx.Provide(global),
			lifecycle.DrainBefore[*database](`name:"rw"`, `name:"ro"`),
			fx.Provide(fx.Annotate(rw.open, fx.ResultTags(`name:"rw"`)), fx.Annotate(ro.open, fx.ResultTags(`name:"ro"`))),
			fx.Invoke(fx.Annotate(func(lc fx.Lifecycle, rw, ro *database, submit submitter) {
				serve(lc, rw, submit)
				serve(lc, ro, submit)
			}, fx.ParamTags("", `name:"rw"`, `name:"ro"`))),
		)
		wantCleanStop(app, rw)
		testkit.Equal(t, "records in the second", ro.records.Load(), mailsPerServer)
	})
}

func TestDrainBeforeRefusesAMalformedTag(t *testing.T) {
	for _, tag := range []string{"rw", "name:rw", `name:"rw`, `name="rw"`, `json:"rw"`, `group:"dbs"`} {
		testkit.Mentions(t, build(t, service(t, &database{}), lifecycle.DrainBefore[*database](tag)).Err(), "lifecycle.DrainBefore", tag)
	}
}

func TestServerThatStopsAfterTheDrainIsWarnedOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &database{}
		app := start(t, lifecycle.Module(parse(t, mailPools)), lifecycle.DrainBefore[*database](), fx.Provide(db.open, global),
			fx.Invoke(func(lc fx.Lifecycle, submit submitter) { serve(lc, db, submit) }), // hides its need of db from fx
			fx.Invoke(func(*database) {}))
		testkit.NoError(t, app.stop())

		var warned []any
		for _, line := range app.logs.FilterMessageSnippet("depend on the value given to lifecycle.DrainBefore").All() {
			warned = append(warned, line.ContextMap()["pool"])
		}
		testkit.Equal(t, "pools that warned", fmt.Sprint(warned), "[email audit]")
	})
}

func TestTaskThatIgnoresCancellationDoesNotHoldUpLaterHooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &database{}
		app := start(t, lifecycle.Module(parse(t, mailPools)), lifecycle.DrainBefore[*database](),
			fx.Provide(db.open), fx.Invoke(func(*database) {}),
			onStart(func(context.Context) error { <-t.Context().Done(); return nil }))

		began := time.Now()
		err := app.stop()
		testkit.Equal(t, "time to stop", time.Since(began), 11*time.Second)
		testkit.Equal(t, "is ErrWorkLost", errors.Is(err, registry.ErrWorkLost), true)
		testkit.Mentions(t, err, `pool "email"`, "1 still running")
		testkit.Equal(t, "closed", db.closed.Load(), true)
		app.loggedOnce(zap.ErrorLevel, "lost work")
		wantUnbound(t)
	})
}

func TestStartThatFailsDrainsBeforeTheDatabaseCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left
		db := &database{}
		var workersAtFailure atomic.Int64
		app := build(t, service(t, db), lifecycle.DrainBefore[*database](), lifecycle.Watch("app.yaml"),
			fx.Invoke(func(lc fx.Lifecycle, pools *registry.Registry) {
				lc.Append(fx.StartHook(func() error {
					workersAtFailure.Store(int64(pool(t, pools, "email").Stats().Workers))
					return errors.New("port in use")
				}))
			}))
		testkit.Mentions(t, app.Start(t.Context()), "port in use")
		testkit.Equal(t, "workers when it failed", workersAtFailure.Load(), 4)
		testkit.Equal(t, "records", db.records.Load(), mailsPerServer)
		wantUnbound(t)
	})
}
