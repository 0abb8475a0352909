package admin

import (
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestPlaceIsTheUsersCode(t *testing.T) {
	shop := program{own: []string{"shop", "example.com/billing.v2"}, dependencies: []string{"legacy"}}
	calls := map[string]string{
		"latch":   poolhouseModule + "/executor.(*latch).wait(0xc0, {0x1, 0x2})\n\t/mod/poolhouse/executor/latch.go:40 +0x1d",
		"worker":  poolhouseModule + "/executor.(*runner).run(...)\n\t/mod/poolhouse/executor/runner.go:90",
		"http":    "net/http.(*Client).Do(...)\n\t/go/src/net/http/client.go:590",
		"pgx":     "github.com/jackc/pgx/v5.(*Conn).Exec(0xc0)\n\t/mod/pgx/conn.go:12 +0x2",
		"legacy":  "legacy/ftp.Put()\n\t/mod/legacy/ftp/put.go:3 +0x2",
		"mail":    "shop/mail.Send[...]({0x1, 0x2})\n\t/home/my (old) shop/mail/mail.go:42 +0x1d",
		"root":    "shop.Checkout.func1()\n\tshop/checkout.go:7 +0x1d",
		"escaped": "example.com/billing%2ev2.Charge()\n\t/src/billing/charge.go:9 +0x1d",
		"main":    "main.run()\n\t/src/main.go:5 +0x1d",
		"elided":  "...120 frames elided...",
		"creator": "created by main.start in goroutine 1\n\t/src/main.go:99 +0x1d",
	}
	for innermostFirst, want := range map[string]string{
		"latch mail main worker":     "mail.Send[...] mail.go:42 [select]",
		"http pgx elided root":       "shop.Checkout.func1 checkout.go:7 [select]",
		"pgx escaped main":           "billing.v2.Charge charge.go:9 [select]",
		"latch http main":            "main.run main.go:5 [select]",
		"http pgx worker creator":    "v5.(*Conn).Exec conn.go:12 [select]",
		"http legacy worker creator": "ftp.Put put.go:3 [select]",
		"http worker creator":        "http.(*Client).Do client.go:590 [select]",
		"latch worker creator":       "",
	} {
		stack := "goroutine 7 [select, 2 minutes]:"
		for call := range strings.FieldsSeq(innermostFirst) {
			stack += "\n" + calls[call]
		}
		testkit.Equal(t, innermostFirst, shop.placeIn(stack), want)
	}
}
