package durable

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"sync"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

const large = 1<<60 + 7

type money struct{ cents int }

// coins has a marshaler that JSON finds only where it can take the value's address.
type coins struct{ count int }

func (c *coins) MarshalJSON() ([]byte, error) { return json.Marshal(c.count) }

// event decides for itself how its data is decoded.
type event struct{ Data any }

func (*event) UnmarshalJSON([]byte) error { return nil }

type inner struct{ Data any }

// child has a cycle that JSON does not see, because its own Parent hides the other.
type child struct {
	*base
	Parent string
}

type base struct{ Parent *child }

type withID struct{ ID int64 }

func refusal[Args any](args Args) error {
	_, err := encodeArguments(args)
	return err
}

func TestArgumentsThatJSONWouldChangeAreRefusedWithTheirPlace(t *testing.T) {
	for want, err := range map[string]error{
		`args["id"] has the integer 1152921504606846983, which would arrive as 1152921504606846976`: refusal(map[string]any{"id": int64(large)}),

		"args[1] has the integer 18446744073709551615": refusal([]any{1, uint64(math.MaxUint64)}),
		"args has the integer -9007199254740993":       refusal[any](-(1<<53 + 1)),
		"args.Data[0].ID has":                          refusal(struct{ Data any }{[]*withID{{large}}}),
		"args[0].withID.ID has":                        refusal([]any{struct{ withID }{withID{large}}}),
		"args[1] has":                                  refusal([]any{nil, json.Number("1152921504606846983")}),
		"args[2] has":                                  refusal([]any{nil, nil, big.NewInt(large)}),
		"args[3] has":                                  refusal([]any{3: json.RawMessage(`{"a":["x",1152921504606846983]}`)}),

		"args would arrive empty, because durable.money has only unexported": refusal(money{995}),

		"args.inner.Data has": refusal(struct {
			inner `json:"in"`
		}{inner{large}}),
		"args.Total would arrive empty": refusal(struct{ Total *money }{&money{995}}),
		"args would arrive empty":       refusal(struct{ money }{money{995}}),
		`args["a"] would arrive empty`:  refusal(map[string]coins{"a": {3}}),
		"args[0] would arrive empty":    refusal([]any{errors.New("declined")}),
	} {
		testkit.Mentions(t, err, want)
	}
}

func TestArgumentsThatArriveAsTheyAreAreAccepted(t *testing.T) {
	type order struct {
		sync.Mutex
		money
		*withID
		Ignored any `json:"-"`
		At      time.Time
		Coins   []coins
		note    string
	}
	type quoted struct {
		ID int64 `json:"id,string"`
	}
	cyclic, shared := &child{base: &base{}}, &withID{1}
	cyclic.base.Parent = cyclic
	for i, err := range []error{
		refusal(cyclic), refusal([]struct{ *withID }{{shared}, {shared}}),
		refusal(withID{large}), refusal(map[string]uint64{"id": math.MaxUint64}), refusal(json.RawMessage(`1152921504606846983`)),
		refusal([]any{1 << 53, 1 << 60, 0.1, 1.2345678901234567e18, "1152921504606846983", []byte("x"), time.Now(), quoted{large}}),
		refusal(money{}), refusal(struct{}{}), refusal(coins{3}), refusal[*money](nil), refusal(big.NewInt(large)), refusal(event{large}),
		refusal(&order{money: money{1}, Ignored: large, At: time.Now(), Coins: []coins{{1}}, note: "x"}),
	} {
		if err != nil {
			t.Errorf("value %d: %v", i, err)
		}
	}
}
