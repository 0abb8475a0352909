package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/admin"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/lifecycle"
	"github.com/poolhouse/poolhouse/registry"
)

func ExampleModule() {
	cfg, err := config.Parse([]byte("executors.pools.email: {core: 4}"))
	if err != nil {
		log.Fatal(err)
	}
	private := http.NewServeMux() // for a port that only operators can reach
	app := fx.New(
		lifecycle.Module(cfg),
		admin.Module(),
		fx.Invoke(func(status *admin.Handler) { private.Handle("/debug/pools/", status) }),
		fx.NopLogger,
	)
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}

	response := httptest.NewRecorder()
	private.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/debug/pools/", nil))
	fmt.Println(response.Code, response.Header().Get("Content-Type"))

	if err := app.Stop(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: 200 text/html; charset=utf-8
}

func ExampleNewHandler() {
	cfg, err := config.Parse([]byte("executors.pools: {audit: {core: 2}, email: {core: 4, max: 16}}"))
	if err != nil {
		log.Fatal(err)
	}
	pools, err := registry.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	private := http.NewServeMux()
	private.Handle("/debug/pools/", admin.NewHandler(pools))

	response := httptest.NewRecorder()
	private.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/debug/pools/api", nil))
	var status struct {
		Pools []struct {
			Name              string
			Core, Max, Queued int
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil {
		log.Fatal(err)
	}
	for _, pool := range status.Pools {
		fmt.Printf("%+v\n", pool)
	}
	// Output:
	// {Name:audit Core:2 Max:2 Queued:0}
	// {Name:email Core:4 Max:16 Queued:0}
}
