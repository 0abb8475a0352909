package interop

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
	"github.com/poolhouse/poolhouse/registry"
)

// tenantKey is a string, because a gin.Context finds its values by no other type.
const tenantKey = "tenant"

type copiedTenant struct{}

// submitFunc is what a server's handler calls, with the tenant that its request names.
type submitFunc func(request context.Context, tenant string) error

// servers recycle their contexts. Each function starts one, and returns its URL.
var servers = map[string]func(*testing.T, submitFunc) string{
	"gin":                            func(t *testing.T, submit submitFunc) string { return serveGin(t, submit, false) },
	"gin with the request's context": func(t *testing.T, submit submitFunc) string { return serveGin(t, submit, true) },
	"fiber": func(t *testing.T, submit submitFunc) string {
		app := fiber.New()
		app.Get("/", func(c fiber.Ctx) error {
			tenant := strings.Clone(c.Query(tenantKey))
			c.Locals(tenantKey, tenant)
			return submit(c, tenant)
		})
		return serveFast(t, app.Handler())
	},
	"fasthttp": func(t *testing.T, submit submitFunc) string {
		return serveFast(t, func(c *fasthttp.RequestCtx) {
			tenant := string(c.QueryArgs().Peek(tenantKey))
			c.SetUserValue(tenantKey, tenant)
			if submit(c, tenant) != nil {
				c.SetStatusCode(http.StatusServiceUnavailable)
			}
		})
	},
}

func serveGin(t *testing.T, submit submitFunc, fallback bool) string {
	gin.SetMode(gin.TestMode)
	router := gin.New()
	router.ContextWithFallback = fallback
	router.GET("/", func(c *gin.Context) {
		c.Request = c.Request.WithContext(t.Context()) // so that the response cancels no future
		c.Set(tenantKey, c.Query(tenantKey))
		if submit(c, c.Query(tenantKey)) != nil {
			c.Status(http.StatusServiceUnavailable)
		}
	})
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	return server.URL
}

func serveFast(t *testing.T, handler fasthttp.RequestHandler) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.NoError(t, err)
	server := &fasthttp.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }() // a failure shows in the requests
	t.Cleanup(func() { testkit.NoError(t, server.Shutdown()) })
	return "http://" + listener.Addr().String()
}

// request is an application's own wrapper.
type request struct{ context.Context }

// lockedRequest has a parent that is not safe to read without its lock.
type lockedRequest struct {
	context.Context
	mu     sync.Mutex
	values context.Context
}

func (r *lockedRequest) Value(key any) any {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.values.Value(key)
}

var wrappers = map[string]func(context.Context) context.Context{
	"bare": func(ctx context.Context) context.Context { return ctx },
	"with a value": func(ctx context.Context) context.Context {
		return context.WithValue(ctx, copiedTenant{}, ctx.Value(tenantKey))
	},
	"without cancel": context.WithoutCancel,
	"custom":         func(ctx context.Context) context.Context { return request{ctx} },
}

var submissions = map[string]func(context.Context, *executor.Pool, executor.Task) error{
	"Execute": func(ctx context.Context, pool *executor.Pool, task executor.Task) error {
		return pool.Execute(ctx, task)
	},
	"Submit": func(ctx context.Context, pool *executor.Pool, task executor.Task) error {
		_, err := executor.Submit(ctx, pool, func(ctx context.Context) (int, error) { return 0, task(ctx) })
		return err
	},
	"a group": func(ctx context.Context, pool *executor.Pool, task executor.Task) error {
		executor.NewGroup(ctx, pool).Go(task)
		return nil
	},
}

// wantOwnTenants checks the tenant under that key. It sends requests while the pool is
// paused, so that every context has been recycled before its task starts, and then while
// tasks run, so that the race detector sees any touch of one.
func wantOwnTenants[Key comparable](t *testing.T, serve func(*testing.T, submitFunc) string, key Key,
	submit func(context.Context, *executor.Pool, executor.Task) error, options ...executor.Option,
) {
	pools, _ := newPools(t, "executors: {pools: {mail: {max: 4, taskTimeout: 1m, paused: true}}}", registry.WithPoolOptions(options...))
	pool, err := pools.Get("mail")
	testkit.NoError(t, err)
	type tenants struct{ want, got string }
	const requests = 20
	seen := make(chan tenants, requests)
	address := serve(t, func(request context.Context, tenant string) error {
		return submit(request, pool, func(ctx context.Context) error {
			seen <- tenants{tenant, fmt.Sprint(ctx.Value(key))}
			return context.Cause(ctx)
		})
	})
	for i := range requests {
		if i == requests/2 {
			pool.Resume()
		}
		response, err := http.Get(address + "/?tenant=" + strconv.Itoa(i))
		testkit.NoError(t, err)
		testkit.NoError(t, response.Body.Close())
		testkit.Equal(t, "status", response.StatusCode, http.StatusOK)
	}
	for range requests {
		task := receive(t, seen)
		testkit.Equal(t, "tenant", task.got, task.want)
	}
}

func TestEachTaskSeesItsOwnRequestsValues(t *testing.T) {
	for server, serve := range servers {
		for wrapper, wrap := range wrappers {
			for submission, submit := range submissions {
				t.Run(server+"/"+wrapper+"/"+submission, func(t *testing.T) {
					wrapped := func(ctx context.Context, pool *executor.Pool, task executor.Task) error {
						return submit(wrap(ctx), pool, task)
					}
					if wantOwnTenants(t, serve, tenantKey, wrapped); wrapper == "with a value" {
						wantOwnTenants(t, serve, copiedTenant{}, wrapped)
					}
				})
			}
		}
	}
}

func TestGinIsFoundBeneathALock(t *testing.T) {
	wantOwnTenants(t, servers["gin"], tenantKey, func(ctx context.Context, pool *executor.Pool, task executor.Task) error {
		return pool.Execute(&lockedRequest{Context: context.Background(), values: ctx}, task)
	})
}

func TestGinBehindAnotherServerPassesOnNoneOfThatOnesValues(t *testing.T) {
	pools, _ := newPools(t, "executors: {pools: {mail: {paused: true}}}")
	pool, err := pools.Get("mail")
	testkit.NoError(t, err)
	outer := new(fasthttp.RequestCtx)
	c, router := gin.CreateTestContext(httptest.NewRecorder())
	router.ContextWithFallback, c.Request = true, httptest.NewRequestWithContext(outer, http.MethodGet, "/", nil)
	c.Set("user", "ada")
	seen := make(chan string, 1)
	testkit.NoError(t, pool.Execute(c, func(ctx context.Context) error {
		seen <- fmt.Sprint(ctx.Value("user"), ctx.Value(tenantKey))
		return nil
	}))
	outer.SetUserValue(tenantKey, "the next request's")
	pool.Resume()
	testkit.Equal(t, "values", receive(t, seen), "ada<nil>")
}

func TestAContextFilterGetsTheServersContext(t *testing.T) {
	filter := executor.WithContextFilter(func(request context.Context) context.Context {
		return context.WithValue(context.Background(), copiedTenant{}, request.(*gin.Context).Query(tenantKey))
	})
	wantOwnTenants(t, servers["gin"], copiedTenant{}, submissions["Submit"], filter)
}

func TestAFutureEndsWithAGinRequest(t *testing.T) {
	pools, _ := newPools(t, "executors: {pools: {mail: {paused: true}}}")
	pool, err := pools.Get("mail")
	testkit.NoError(t, err)
	c, router := gin.CreateTestContext(httptest.NewRecorder())
	ctx, cancel := context.WithCancel(t.Context())
	router.ContextWithFallback, c.Request = true, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	future, err := executor.Submit(c, pool, func(context.Context) (int, error) { return 1, nil })
	testkit.NoError(t, err)
	c.Request = httptest.NewRequest(http.MethodGet, "/next", nil)
	cancel()
	_, err = future.Get(t.Context())
	testkit.Mentions(t, err, "task dropped", "context canceled")
}
