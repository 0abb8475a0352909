package interop

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/gin-gonic/gin"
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
	"gin": func(t *testing.T, submit submitFunc) string {
		gin.SetMode(gin.TestMode)
		router := gin.New()
		router.GET("/", func(c *gin.Context) {
			c.Set(tenantKey, c.Query(tenantKey))
			if submit(c, c.Query(tenantKey)) != nil {
				c.Status(http.StatusServiceUnavailable)
			}
		})
		server := httptest.NewServer(router)
		t.Cleanup(server.Close)
		return server.URL
	},
	"fasthttp": func(t *testing.T, submit submitFunc) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testkit.NoError(t, err)
		server := &fasthttp.Server{Handler: func(c *fasthttp.RequestCtx) {
			tenant := string(c.QueryArgs().Peek(tenantKey))
			c.SetUserValue(tenantKey, tenant)
			if submit(c, tenant) != nil {
				c.SetStatusCode(http.StatusServiceUnavailable)
			}
		}}
		go func() { _ = server.Serve(listener) }() // a failure shows in the requests
		t.Cleanup(func() { testkit.NoError(t, server.Shutdown()) })
		return "http://" + listener.Addr().String()
	},
}

func TestAContextFilterGivesEachTaskItsOwnRequestsValues(t *testing.T) {
	filter := executor.WithContextFilter(func(request context.Context) context.Context {
		return context.WithValue(context.Background(), copiedTenant{}, request.Value(tenantKey))
	})
	for name, serve := range servers {
		t.Run(name, func(t *testing.T) {
			// The pool is paused, so every context has been recycled before a task starts.
			pools, _ := newPools(t, "executors: {pools: {mail: {max: 4, queueCapacity: 100, paused: true}}}", registry.WithPoolOptions(filter))
			pool, err := pools.Get("mail")
			testkit.NoError(t, err)
			type tenants struct{ want, got string }
			const requests = 100
			seen := make(chan tenants, requests)
			address := serve(t, func(request context.Context, tenant string) error {
				return pool.Execute(request, func(ctx context.Context) error {
					seen <- tenants{tenant, fmt.Sprint(ctx.Value(copiedTenant{}))}
					return nil
				})
			})
			for i := range requests {
				response, err := http.Get(address + "/?tenant=" + strconv.Itoa(i))
				testkit.NoError(t, err)
				testkit.NoError(t, response.Body.Close())
				testkit.Equal(t, "status", response.StatusCode, http.StatusOK)
			}
			pool.Resume()
			for range requests {
				task := receive(t, seen)
				testkit.Equal(t, "tenant", task.got, task.want)
			}
		})
	}
}
