package cron_test

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"slices"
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

		"*/5 * * * *":                    "0 */5 * * * *",
		"30 2 1 * *":                     "0 30 2 1 * *",
		"30 2 */2 * mon":                 "0 30 2 */2 * MON",
		"0 0 * * */2":                    "0 0 0 * * SUN,TUE,THU,SAT",
		"0 0 * * FRI-7":                  "0 0 0 * * FRI-SUN",
		"0 0 * * FRI-SUN":                "0 0 0 * * FRI-SUN",
		"0 0 * * 7-7":                    "0 0 0 * * SUN",
		"0 0 0 * * */2":                  "0 0 0 * * MON,WED,FRI,SUN",
		"0 0 0 * * SUN-TUE":              "0 0 0 * * 0,1,2",
		"0 0 0 * * SUN-SUN":              "0 0 0 * * *",
		"15 7 ? * WED":                   "0 15 7 * * WED",
		"40 6 12 * ?":                    "0 40 6 12 * *",
		"0 0 ? * ?/2":                    "0 0 0 * * SUN,TUE,THU,SAT",
		"0 30 4 * * ? *":                 "0 30 4 * * *",
		"0 0 9 ? * SAT *":                "0 0 9 * * 6",
		"0 0 9 ? * sat-sun,wed#2,THUL *": "0 0 9 * * 6,7,3#2,4L",
		"0 0 9 ? * */2 *":                "0 0 9 * * SUN,TUE,THU,SAT",
		"0 0 9 ? * MON/2 *":              "0 0 9 * * MON,WED,FRI",
		"0 0 9 ? * SUN-SUN *":            "0 0 9 * * SUN",
		"0 0 9 * * MON/2":                "0 0 9 * * MON,WED,FRI,SUN",
		"0 0 9 * * +2":                   "0 0 9 * * TUE",
		"0 0 9 ? * 0L":                   "0 0 9 * * 7L",
		"0  0\t0\u00a0lw * ? ":           "0 0 0 LW * *",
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

func TestAnExpressionMayNameItsZone(t *testing.T) {
	for text, want := range map[string]string{
		"CRON_TZ=America/New_York 15 7 * * *":    "07:15 -04:00",
		"TZ=America/New_York 0 15 7 * * *":       "07:15 -04:00",
		" cron_tz=US/Eastern\t0 15 7 * * ? *":    "07:15 -04:00",
		"TZ=+2 @daily":                           "00:00 +02:00",
		"45 5 * * * Australia/Sydney":            "05:45 +10:00",
		"0 45 5 * * mon-fri Australia/Sydney":    "05:45 +10:00",
		"0 45 5 ? * SAT * America/Port_of_Spain": "05:45 -04:00",
		"45 5 * * * Japan":                       "05:45 +09:00",
		"45 5 * * * UTC":                         "05:45 +00:00",
		"45 5 * * * GMT+8":                       "05:45 +08:00",
		"45 5 * * * -03:30":                      "05:45 -03:30",
		"@Daily Asia/Tokyo":                      "00:00 +09:00",
	} {
		next := mustParse(t, text).Next(time.Date(2026, 7, 1, 12, 0, 0, 0, mustLoad(t, "Asia/Kathmandu")))
		if got := next.Format("15:04 -07:00"); got != want || next.Location().String() != cron.ZoneOf(text).String() {
			t.Errorf("%q gave %v, want %s", text, next, want)
		}
	}
}

func TestAWeekdayThatQuartzNumbersOtherwiseIsWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		"0 45 9 ? * 4L":             "4L means Thursday here and in Spring, but Wednesday in Quartz; write THUL, or WEDL if",
		"0 45 9 ? * 3#2":            "means Wednesday here and in Spring, but Tuesday in Quartz; write WED#2, or TUE#2 if",
		"0 45 9 * * 7l":             "write SUNL, or SATL if",
		"TZ=UTC 0 45 9 ? * 1#1,FRI": "write FRI,MON#1, or FRI,SUN#1 if",
		"0 45 9 ? * 2-6":            "Tuesday-Saturday here and in Spring, but Monday-Friday in Quartz",
		"0 45 9 ? * 2,4/2 UTC":      "write TUE,THU,SAT, or MON,WED,FRI if",
		"* 5 * * * ? * UTC":         "every second",

		"0 45 9 ? * 1/1": "", "0 45 9 ? * 0L": "", "0 45 9 ? * 1-7": "", "0 45 9 * * 1-5": "", "45 9 ? * 1-5": "", "0 45 9 ? * THUL,WED#2": "", "0 45 9 ? * */2": "",
	} {
		mustParse(t, text)
		if got := strings.Join(cron.Surprises(text), "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestAdviceFiresOnTheDaysThatItClaims(t *testing.T) {
	firings := func(text string) (times []time.Time) {
		e, at := mustParse(t, text), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		for range 20 {
			at = e.Next(at)
			times = append(times, at)
		}
		return times
	}
	wantSame := func(advice, meaning string) {
		if !slices.Equal(firings(advice), firings(meaning)) {
			t.Errorf("the advice %q does not mean %q", advice, meaning)
		}
	}
	const at = "0 0 9 ? * "
	for days, inQuartz := range map[string]string{
		"2/2": "1,3,5", "1/2": "0,2,4,6", "1/3": "0,3,6", "7/2": "6", "1-1": "0", "7-7": "6", "7-2": "6,0,1", "1-5/2": "0,2,4", "1L,7#5": "0L,6#5",
	} {
		advice := regexp.MustCompile(`write (\S+), or (\S+) if`).FindStringSubmatch(strings.Join(cron.Surprises(at+days), ""))
		if advice == nil {
			t.Fatalf("%s gave no advice", days)
		}
		wantSame(at+advice[1], at+days)
		wantSame(at+advice[2], at+inQuartz)
	}
	for text, warns := range map[string]bool{
		"0 0 */2 * 1": true, "0 0 1 * */2": true, "0 0 */2 * */3": true,
		"0 0 */2 * ?": false, "0 0 */1 * 1": false, "0 0 * * */2": false, "0 0 0 */2 * 1": false,
	} {
		advice := regexp.MustCompile(`Kubernetes.*"(.*)"`).FindStringSubmatch(strings.Join(cron.Surprises(text), ""))
		if warns != (advice != nil) {
			t.Errorf("%q gave %q", text, advice)
		} else if warns {
			wantSame(advice[1], text)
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
		"":                            "has 0",
		"-":                           "has 1",
		"0 0 * *":                     "has 4",
		"0 0 12 * * ? 2030":           `the year, and here that can only be *, not "2030"`,
		"0 0 12 ? * 2-6 *":            "whose Sunday is 1, while here 1 is Monday; write days of the week by name, as in MON-FRI",
		"0 0 12 ? * MON,6L *":         "as in MON,FRIL",
		"0 0 12 ? * 0 *":              "by name",
		"0 0 12 ? * FRI-MON *":        "write FRI-SAT,SUN-MON",
		"cron(15 3 * * ? *)":          `AWS's form, with a year and no seconds; write "0 15 3 * * ?", with zone: UTC`,
		"15 3 * * ? *":                `AWS's form, with a year and no seconds; write "0 15 3 * * ?"`,
		"cron(0 12 ? * MON-FRI *)":    `write "0 0 12 ? * MON-FRI"`,
		"0 12 ? * 2-6,1#3 2030":       `write "0 0 12 ? * MON-FRI,SUN#3", which fires in every year`,
		"cron(0 12 ? * 2/2 *)":        `write "0 0 12 ? * MON,WED,FRI"`,
		"cron(0 25 * * ? *)":          "no seconds; write the second, minute",
		"cron(0 12 ? * 1-1 *)":        `write "0 0 12 ? * SUN"`,
		"TZ=UTC+5 0 9 * * *":          "POSIX",
		"CRON_TZ=GMT-3:30 @daily":     "POSIX",
		"cron()":                      "AWS's form",
		"rate(12 hours)":              "write fixedRate: 12h",
		"TZ=Europe/Berlim 0 9 * * *":  `the time zone "Europe/Berlim" is unknown`,
		"TZ=Mars 0 9 * * *":           `the time zone "Mars" is unknown`,
		"0 9 * * * Europe/Berlim":     `the time zone "Europe/Berlim" is unknown`,
		"0 0 9 * * * Mars":            `the time zone "Mars" is unknown`,
		"@daily Mars":                 `the time zone "Mars" is unknown`,
		"TZ= 0 9 * * *":               "straight after the =",
		"TZ=UTC 0 9 * * * Asia/Tokyo": "stands once",
		"0 0 9 * * WET":               "in the day of week",
		"0 0 9 * * FIR":               "in the day of week",
		"0 0 9 * * -1":                "in the day of week",
		"0 0 1 * MON":                 "Unix cron fires when either matches",
		"0 0 1-31 * 0-6":              "must start with *",
		"0 0 0 30 2 *":                "never fires",
		"0 0 31 4,6 *":                "never fires",
		"0 0 0 1-7 * MON#2":           "never fires",
		"0 0 0 LW * SUN":              "never fires",
		"0 0 0 L-29 FEB *":            "never fires",
		"60 * * * * *":                `in the second, "60" is not a number from 0 to 59`,
		"60 * * * *":                  `in the minute, "60"`,
		"0 0 24 * * *":                "in the hour",
		"0 0 ? * * MON":               "in the hour",
		"0 0 0 0 * *":                 "from 1 to 31",
		"0 0 0 32W * *":               "from 1 to 31",
		"0 0 0 L-0 * *":               "L-1 to L-30",
		"0 0 0 * JANUARY *":           "a name such as",
		"0 0 0 * * 8":                 "from 0 to 7",
		"0 0 0 * * L":                 "FRIL",
		"0 0 0 * * MON#6":             "#1 to #5",
		"0 0 0 * * FRI-MON":           "write FRI-SUN,MON",
		"0 0 22-2 * * *":              "write 22-23,0-2",
		"0 */0 * * * *":               "step",
		"0 /5 * * * *":                "missing",
		"0 1,,2 * * * *":              "missing",
		"0 0 9, 17 * * *":             "no space after a comma",
		"@every 5m":                   "fixedRate",
		"0 0 * * * TZ=UTC":            "either in front",
		`"0 0 * * * *"`:               "quotation marks",
		"“0 0 * * * *”":               "quotation marks",
		"0 1/9999999999 * * * *":      "step",
	} {
		if _, err := cron.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
