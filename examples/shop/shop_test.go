package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx/fxtest"

	"github.com/poolhouse/poolhouse/async/asynctest"
	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/durable/durabletest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

const importPath = "/imports?email=ann@example.com"

func TestAnOrderHasOneReceipt(t *testing.T) {
	inShop(t, func(s *testShop) {
		s.order("cart-1")
		s.request("POST /orders", "cart=cart-1&email=ann@example.com", http.StatusConflict)
		s.request("POST /orders", "cart=cart-2&email=ann", http.StatusBadRequest)
		s.request("POST /orders", "cart=%00&email=ann@example.com", http.StatusBadRequest)
		s.finish()
		s.expectMail("Your receipt for cart-1")
	})
}

func TestWebhooksKeepTheirOrderThroughAnOutageThatHoldsUpNoOtherEndpoint(t *testing.T) {
	inShop(t, func(s *testShop) {
		var received transcript
		back := time.Now().Add(time.Hour)
		s.endpoints["flaky"] = "http://flaky.test"
		s.client.Transport = network(func(w http.ResponseWriter, r *http.Request) {
			if r.Host == "flaky.test" && time.Now().Before(back) {
				http.Redirect(w, r, "http://elsewhere.test", http.StatusTemporaryRedirect)
				return
			}
			var e event
			_ = json.NewDecoder(r.Body).Decode(&e)
			fmt.Fprintf(&received, "%s:%s ", r.Host, e.Order)
		})
		for _, cart := range []string{"a", "b", "c"} {
			s.order(cart)
			time.Sleep(time.Minute)
		}
		s.finish()
		testkit.Equal(s.t, "deliveries", received.String(), "shop.test:a shop.test:b shop.test:c flaky.test:a flaky.test:b flaky.test:c ")
	})
}

func TestAReminderMovesWithItsCart(t *testing.T) {
	inShop(t, func(s *testShop) {
		for range 3 {
			s.request("PUT /carts/cart-1", "email=ann@example.com", http.StatusOK)
			time.Sleep(reminderDelay - time.Second)
		}
		s.expectMail()
		s.finish()
		s.expectMail("You left something in cart-1")
	})
}

func TestAnOrderedCartGetsNoReminder(t *testing.T) {
	inShop(t, func(s *testShop) {
		s.request("PUT /carts/cart-1", "email=ann@example.com", http.StatusOK)
		s.order("cart-1")
		testkit.Equal(s.t, "the reminder", s.newest("remind").State, durable.Cancelled)
		s.request("PUT /carts/cart-1", "email=ann@example.com", http.StatusOK) // nothing withdraws this one
		s.finish()
		s.expectMail("Your receipt for cart-1")
	})
}

func TestAnImportShowsItsProgressAndEndsWithAMail(t *testing.T) {
	inShop(t, func(s *testShop) {
		s.exec(`CREATE TRIGGER refuse BEFORE INSERT ON shop_products WHEN new.sku = 'mug-002' BEGIN SELECT raise(FAIL, 'no'); END`)
		path := pathIn(s.request("POST "+importPath, catalogue(3), http.StatusAccepted))
		time.Sleep(2 * time.Second)
		s.expect(path, `{"failed":0,"imported":2,"rows":3,"state":"running"}`)
		s.expectMail()
		testkit.Equal(s.t, "failures", len(s.pools.Wait()), 1)
		s.expect(path, `{"failed":1,"imported":2,"rows":3,"state":"failed"}`)
		s.expectMail("Imported 2 of 3 products")
	})
}

func TestFilesAsPeopleSaveThemGiveTheSameProducts(t *testing.T) {
	for _, file := range []string{
		"sku,name,price\na,\"Café, large\",9.50\nb,=1+1,12\n",
		"\uFEFF\"SKU\",Name,PRICE\r\na,\"Café, large\",9.5\r\n,,\r\nb,=1+1,12.00",
		"\nprice , note, name, sku\n9.50, new, \"Café, large\", a \n12,,=1+1,b\n\n",
	} {
		inShop(t, func(s *testShop) {
			s.load(file)
			s.load(file) // as when its tasks run twice
			s.expect(s.startExport()+"/file", "sku,name,price\na,\"Café, large\",9.50\nb,'=1+1,12.00")
		})
	}
}

func TestABadFileIsExplainedAndImportsNothing(t *testing.T) {
	inShop(t, func(s *testShop) {
		for file, want := range map[string]string{
			"":                               "no products",
			"sku;name;price\na;Mug;9,50":     `line 1: found "sku;name;price", want the columns`,
			"sku,name,price,Price":           "once each",
			"\xff\xfes\x00k\x00u\x00":        "line 1: the text is not UTF-8",
			catalogue(1) + "b,Caf\xe9,1":     "line 3: the text is not UTF-8",
			catalogue(1) + "b,Mug,9,50":      "line 3: found 4 columns, want 3",
			catalogue(1) + "b,Mug,1.234":     `line 3: price: found "1.234"`,
			catalogue(1) + "b,,1":            "line 3: name",
			catalogue(1) + ",Mug,1":          "line 3: sku",
			catalogue(1) + "b,\"Mug,1":       "line 3",
			catalogue(1) + "mug-001,Again,1": "line 3: sku mug-001 is on line 2 too",
		} {
			if got := s.request("POST "+importPath, file, http.StatusBadRequest); !strings.Contains(got, want) {
				t.Errorf("%q: got %q, want it to mention %q", file, got, want)
			}
		}
		s.finish()
		s.expectMail()
		s.expect(s.startExport()+"/file", "sku,name,price")
	})
}

func TestAnExportResumesFromItsCheckpoint(t *testing.T) {
	inShop(t, func(s *testShop) {
		s.load(catalogue(25))
		s.exec(`CREATE TRIGGER refuse BEFORE INSERT ON shop_files WHEN new.part = 2 BEGIN SELECT raise(FAIL, 'full'); END`)
		path := s.startExport()
		s.request("GET "+path+"/file", "", http.StatusConflict)
		s.expect(path, `{"rows":20,"state":"failed"}`)

		s.exec(`DROP TRIGGER refuse`)
		testkit.NoError(s.t, durable.Rerun(s.t.Context(), s.newest(export.Name()).ID))
		s.expect(path+"/file", catalogue(25))
		testkit.Equal(s.t, "starts from nothing", strings.Count(s.logged.String(), "fromRow=0"), 1)
	})
}

func TestARouteShowsOnlyItsOwnTasks(t *testing.T) {
	inShop(t, func(s *testShop) {
		s.order("cart-1")
		own := map[string]bool{s.load(catalogue(2)): true, s.startExport(): true}
		for id := -1; id < 20; id++ {
			for _, route := range []string{"/imports/", "/exports/"} {
				if path := fmt.Sprint(route, id); !own[path] {
					s.request("GET "+path, "", http.StatusNotFound)
					s.request("GET "+path+"/file", "", http.StatusNotFound)
				}
			}
		}
		s.finish()
	})
}

// testShop has the service's own pools on a store in memory, and its tables in a temporary file.
type testShop struct {
	*shop
	t      *testing.T
	pools  *asynctest.Pools
	logged transcript
}

func inShop(t *testing.T, test func(*testShop)) {
	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Parse(builtInPools)
		testkit.NoError(t, err)
		cfg.Store = "sqlite:" + filepath.Join(t.TempDir(), "shop.db") // for the shop's own tables
		lc := fxtest.NewLifecycle(t)
		db, err := openDatabase(lc, cfg)
		testkit.NoError(t, err)
		testkit.NoError(t, lc.Start(t.Context()))
		t.Cleanup(func() { testkit.NoError(t, lc.Stop(context.Background())) })

		s := &testShop{t: t}
		s.shop = newShop(db, slog.New(slog.NewTextHandler(&s.logged, nil)), endpoints{"self": "http://shop.test/receiver"})
		s.client.Transport = network(s.routes().ServeHTTP)

		s.pools = durabletest.Handle(t, asynctest.BindConfig(t, cfg), s.handlers()...)
		test(s)
	})
}

func (s *testShop) request(line, body string, status int) string {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", form)
	s.routes().ServeHTTP(w, r)
	if w.Code != status {
		s.t.Fatalf("%s: got %d and %q, want %d\n%s", line, w.Code, w.Body, status, &s.logged)
	}
	return w.Body.String()
}

func (s *testShop) order(cart string) {
	s.request("POST /orders", "email=ann@example.com&cart="+cart, http.StatusCreated)
}

func (s *testShop) load(file string) (path string) {
	path = pathIn(s.request("POST "+importPath, file, http.StatusAccepted))
	s.finish()
	return path
}

func (s *testShop) startExport() (path string) {
	return pathIn(s.request("POST /exports", "", http.StatusAccepted))
}

func (s *testShop) exec(statement string) {
	_, err := s.db.Exec(statement)
	testkit.NoError(s.t, err)
}

func (s *testShop) newest(name string) (info durable.Info) {
	for info, err := range durable.List(s.t.Context(), durable.Filter{Name: name}) {
		testkit.NoError(s.t, err)
		return info
	}
	return info
}

func (s *testShop) finish() {
	s.t.Helper()
	if failures := s.pools.Wait(); len(failures) > 0 {
		s.t.Fatal(failures)
	}
}

func (s *testShop) expect(path, want string) {
	s.t.Helper()
	testkit.Equal(s.t, path, strings.TrimSpace(s.request("GET "+path, "", http.StatusOK)), strings.TrimSpace(want))
}

func (s *testShop) expectMail(subjects ...string) {
	s.t.Helper()
	var got []string
	for _, mail := range regexp.MustCompile(`to=ann@example.com subject="(.*)"`).FindAllStringSubmatch(s.logged.String(), -1) {
		got = append(got, mail[1])
	}
	testkit.Equal(s.t, "mail", fmt.Sprintf("%q", got), fmt.Sprintf("%q", subjects))
}

const form = "application/x-www-form-urlencoded"

func pathIn(reply string) string { return regexp.MustCompile(`/\w+/\d+`).FindString(reply) }

func catalogue(products int) string {
	var file strings.Builder
	file.WriteString("sku,name,price\n")
	for i := range products {
		fmt.Fprintf(&file, "mug-%03d,Mug,9.50\n", i+1)
	}
	return file.String()
}

// network answers a client without a socket, which would keep synctest's clock from moving.
type network http.HandlerFunc

func (n network) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	n(w, r)
	return w.Result(), nil
}

// transcript may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
