package cron_test

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/cron"
)

func mustParse(t *testing.T, text string) *cron.Expression {
	t.Helper()
	expression, err := cron.Parse(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return expression
}

// Each line of the file holds an expression, an instant, and the next five times
// that Spring Framework 7.1's CronExpression gave (commit 91eb42645e26), in UTC.
func TestEveryTimeRecordedFromSpringMatches(t *testing.T) {
	data, err := os.ReadFile("testdata/spring.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	cases := 0
	for line := range bytes.Lines(data) {
		var recorded struct {
			Cron  string
			After time.Time
			Next  []time.Time
		}
		if err := json.Unmarshal(line, &recorded); err != nil || len(recorded.Next) != 5 {
			t.Fatalf("%s: %v", line, err)
		}
		cases++
		expression, got := mustParse(t, recorded.Cron), recorded.After
		for i, want := range recorded.Next {
			if got = expression.Next(got); !got.Equal(want) {
				t.Errorf("%q after %v: firing %d is %v, want %v", recorded.Cron, recorded.After, i+1, got, want)
				break
			}
		}
	}
	if cases != 600 {
		t.Errorf("read %d cases of 600", cases)
	}
}

func TestOtherFormsMeanTheSameAsSixFields(t *testing.T) {
	for text, meaning := range map[string]string{
		"@yearly": "0 0 0 1 1 *", "@Annually": "0 0 0 1 1 *", "@monthly": "0 0 0 1 * *", "@weekly": "0 0 0 * * SUN",
		"@daily": "0 0 0 * * *", " @midnight\n": "0 0 0 * * *", "@HOURLY": "0 0 * * * *",

		"*/5 * * * *":          "0 */5 * * * *",
		"30 2 1 * *":           "0 30 2 1 * *",
		"30 2 */2 * mon":       "0 30 2 */2 * MON",
		"0 0 * * */2":          "0 0 0 * * SUN,TUE,THU,SAT",
		"0 0 * * FRI-7":        "0 0 0 * * FRI-SUN",
		"0 0 * * FRI-SUN":      "0 0 0 * * FRI-SUN",
		"0 0 * * 7-7":          "0 0 0 * * SUN",
		"0 0 0 * * */2":        "0 0 0 * * MON,WED,FRI,SUN",
		"0 0 0 * * SUN-TUE":    "0 0 0 * * 0,1,2",
		"0 0 0 * * SUN-SUN":    "0 0 0 * * *",
		"0  0\t0\u00a0lw * ? ": "0 0 0 LW * *",
	} {
		got, want := mustParse(t, text), mustParse(t, meaning)
		at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		for range 50 {
			if a, b := got.Next(at), want.Next(at); !a.Equal(b) {
				t.Errorf("after %v, %q gives %v and %q gives %v", at, text, a, meaning, b)
				break
			}
			at = want.Next(at)
		}
	}
}

func TestRareDatesAreFound(t *testing.T) {
	for _, c := range []struct{ text, after, want string }{
		{"0 0 0 29 2 *", "2096-03-01", "2104-02-29"},
		{"0 0 0 29 2 SUN", "2088-03-01", "2128-02-29"},
		{"0 0 0 * FEB MON#5", "2026-01-01", "2044-02-29"},
		{"0 0 0 L-30 * *", "2026-01-02", "2026-03-01"},
		{"0 0 0 1W * *", "2026-07-15", "2026-08-03"},  // the 1st is a Saturday
		{"0 0 0 31W * *", "2026-04-01", "2026-05-29"}, // April has no 31st, and May's is a Sunday
	} {
		after, err := time.Parse(time.DateOnly, c.after)
		if err != nil {
			t.Fatal(err)
		}
		if got := mustParse(t, c.text).Next(after).Format(time.DateOnly); got != c.want {
			t.Errorf("%q after %s gave %s, want %s", c.text, c.after, got, c.want)
		}
	}
}

func TestAFiringIsAWholeSecondStrictlyLater(t *testing.T) {
	everySecond := mustParse(t, "* * * * * *")
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, after := range []time.Time{noon, noon.Add(1), noon.Add(time.Second - 1)} {
		if got := everySecond.Next(after); !got.Equal(noon.Add(time.Second)) {
			t.Errorf("after %v came %v", after, got)
		}
	}
}

func TestAWrongExpressionIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "has 0",
		"-":                      "has 1",
		"0 0 * *":                "has 4",
		"0 0 12 * * ? 2030":      "Quartz's form, whose Sunday is 1",
		"0 0 1 * MON":            "Unix cron fires when either matches",
		"0 0 1-31 * 0-6":         "must start with *",
		"0 0 0 30 2 *":           "never fires",
		"0 0 31 4,6 *":           "never fires",
		"0 0 0 1-7 * MON#2":      "never fires",
		"0 0 0 LW * SUN":         "never fires",
		"0 0 0 L-29 FEB *":       "never fires",
		"60 * * * * *":           `in the second, "60" is not a number from 0 to 59`,
		"60 * * * *":             `in the minute, "60"`,
		"0 0 24 * * *":           "in the hour",
		"0 0 ? * * *":            "in the hour",
		"0 0 0 0 * *":            "from 1 to 31",
		"0 0 0 32W * *":          "from 1 to 31",
		"0 0 0 L-0 * *":          "L-1 to L-30",
		"0 0 0 * JANUARY *":      "a name such as",
		"0 0 0 * * 8":            "from 0 to 7",
		"0 0 0 * * L":            "FRIL",
		"0 0 0 * * MON#6":        "#1 to #5",
		"0 0 0 * * FRI-MON":      "write 5-7,1-1",
		"0 0 22-2 * * *":         "write 22-23,0-2",
		"0 */0 * * * *":          "step",
		"0 /5 * * * *":           "missing",
		"0 1,,2 * * * *":         "missing",
		"0 0 9, 17 * * *":        "no space after a comma",
		"@every 5m":              "fixedRate",
		"CRON_TZ=UTC 0 0 * * *":  "the key zone",
		`"0 0 * * * *"`:          "quotation marks",
		"“0 0 * * * *”":          "quotation marks",
		"0 1/9999999999 * * * *": "step",
	} {
		if _, err := cron.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
