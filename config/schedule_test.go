package config_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/poolhouse/poolhouse/config"
)

func TestEveryKeyOfAScheduleReachesItsField(t *testing.T) {
	const durable = "  defaults: {durable: true}\n"
	for text, want := range map[string]config.Schedule{
		oneSchedule("fixed-delay: 5s", "INITIAL_DELAY: PT1S"):         {FixedDelay: 5 * time.Second, InitialDelay: time.Second},
		oneSchedule("fixedRate: 10s", "enabled: no", "pool: email"):   {Pool: "email", FixedRate: 10 * time.Second, Disabled: true},
		oneSchedule("cron: 0 30 2 * * MON#2", "zone: UTC"):            {Cron: "0 30 2 * * MON#2", Zone: time.UTC},
		oneSchedule("cron: ${TEST_UNSET:*/5 * * * *}", "zone: Local"): {Cron: "*/5 * * * *"},
		oneSchedule(`cron: "-"`, "enabled: true"):                     {Cron: "-", Disabled: true},

		oneSchedule("cron: '@daily'") + durable:                        {Cron: "@daily", CatchUp: time.Hour},
		oneSchedule("cron: '@daily'") + durable + "  keepFinished: 5m": {Cron: "@daily", CatchUp: 5 * time.Minute},
		oneSchedule("cron: '@daily'", "catchUp: 1d") + durable:         {Cron: "@daily", CatchUp: 24 * time.Hour},
		oneSchedule("cron: '@daily'", "catchUp: none") + durable:       {Cron: "@daily"},
		oneSchedule("fixedRate: 1s") + durable:                         {FixedRate: time.Second, CatchUp: time.Hour},
	} {
		if got := mustParse(t, text).Schedules["job"]; got != want {
			t.Errorf("%s\ngave %+v, want %+v", text, got, want)
		}
	}
}

func TestALaterTimingReplacesAnEarlierOne(t *testing.T) {
	interval := oneSchedule("fixedDelay: 5s", "initialDelay: 1s") + "---\n"
	daily := oneSchedule("cron: '@daily'", "zone: UTC") + "---\n"
	for text, want := range map[string]config.Schedule{
		interval + oneSchedule("fixedRate: 2s"):                           {FixedRate: 2 * time.Second, InitialDelay: time.Second},
		interval + oneSchedule("cron: '@hourly'"):                         {Cron: "@hourly"},
		interval + oneSchedule("cron: ${TEST_UNSET:}"):                    {FixedDelay: 5 * time.Second, InitialDelay: time.Second},
		daily + oneSchedule("fixedRate: 2s"):                              {FixedRate: 2 * time.Second},
		daily + oneSchedule("cron: '@hourly'"):                            {Cron: "@hourly", Zone: time.UTC},
		daily + oneSchedule("enabled: false"):                             {Cron: "@daily", Zone: time.UTC, Disabled: true},
		oneSchedule("cron: ${TEST_UNSET}") + "---\n" + interval:           {FixedDelay: 5 * time.Second, InitialDelay: time.Second},
		oneSchedule("cron: '-'") + "---\n" + oneSchedule("fixedRate: 2s"): {FixedRate: 2 * time.Second},
	} {
		if got := mustParse(t, text).Schedules["job"]; got != want {
			t.Errorf("%s\ngave %+v, want %+v", text, got, want)
		}
	}

	t.Setenv("EXECUTORS_SCHEDULES_JOB_CRON", "-")
	if got := mustParse(t, interval).Schedules["job"]; got != (config.Schedule{Cron: "-", Disabled: true}) {
		t.Errorf("the variable gave %+v", got)
	}
	t.Setenv("EXECUTORS_SCHEDULES_JOB_FIXED_RATE", "1s")
	wantParseError(t, interval, "environment variable", "cron and fixedRate are both set")
}

func TestAWrongScheduleIsOneFaultWithItsPlaceAndTheFix(t *testing.T) {
	const durable, quoteIt = "  defaults: {durable: true}\n", "quote the cron expression"
	for text, fragments := range map[string][]string{
		oneSchedule("cron: 0 0 0 30 2 *"):                                 {`:6:13: executors.schedules.job.cron: found "0 0 0 30 2 *"`, "never fires"},
		oneSchedule("cron: 0 0 12 ? * 2 *"):                               {"Quartz"},
		oneSchedule("cron: */5 * * * *"):                                  {":6:1", quoteIt},
		oneSchedule("cron: * * * * * *"):                                  {":6:1", quoteIt},
		oneSchedule("cron: @daily"):                                       {":6:1", quoteIt},
		oneSchedule("cron: -"):                                            {":6:1", quoteIt},
		oneSchedule("{cron: */5 * * * *}"):                                {":6:1", quoteIt},
		oneSchedule("{cron: 0 0 9 ? * MON}"):                              {":6:1", quoteIt},
		oneSchedule("{cron: 0 0 9 * * MON,FRI}"):                          {`unknown key "FRI"`, "quote the expression"},
		oneSchedule("cron: '@daily'", "zone: Europe/Berlim"):              {":7:13", "Europe/Berlin", "time/tzdata"},
		oneSchedule("cron: '@daily Europe/Paris'", "zone: Europe/Berlin"): {":7:13", "cron names the zone Europe/Paris, but zone is Europe/Berlin", ":6:13"},
		oneSchedule("cron: TZ=+11:11 @daily", "zone: Local"):              {"but zone is Local"},
		oneSchedule("cron: '@daily UTC'", "zone: Europe/London"):          {"but zone is Europe/London"},
		oneSchedule("cron: '@daily'", "initialDelay: 1s"):                 {":7:21", "initialDelay cannot stand beside cron", ":6:13"},
		oneSchedule("cron: '@daily'", "fixedRate: 1s"):                    {":7:18", "cron and fixedRate are both set"},
		oneSchedule("fixedRate: 5000"):                                    {"ambiguous", "5000ms"},
		oneSchedule("fixedDelay: 0"):                                      {"above 0"},
		oneSchedule("cron: ${TEST_UNSET}"):                                {"is not set"},
		oneSchedule("enabled: false"):                                     {":5:5: executors.schedules.job: nothing says when"},
		oneSchedule("fixedRate: 1s", "pool: emial"):                       {":7:13", `did you mean "email"?`},
		oneSchedule("fixedRate: 1s", "initalDelay: 1s"):                   {`did you mean "initialDelay"?`},
		oneSchedule("fixedRate: 1s", "retry: 3"):                          {"belongs under the schedule's pool"},
		oneSchedule("fixedDelay: 1s") + durable:                           {":6:19", "email is durable", "use fixedRate"},
		oneSchedule("cron: '@daily'", "catchUp: 25h") + durable:           {":7:16", "above keepFinished (24h)"},

		emailPool() + "  schedules.job.fixedRate: 1s":                           {":5:3", "has no pool", "executors.default"},
		emailPool() + "  schedules.job.fixedRate: 1s\n  default: sms":           {"executors.default: found"},
		emailPool() + "  schedules.job.fixedRate: 1s\n  default: ${TEST_UNSET}": {"is not set"},
		emailPool() + "  schedules: [a]":                                        {"each schedule's name"},
		emailPool() + "  default: email\n  schedules: {job: 0 0 * * * *}":       {"want a mapping of keys, as in {cron:"},
		emailPool() + "  default: email\n  schedules: {job: {fixdRate: 1s}}":    {`did you mean "fixedRate"?`},
		oneSchedule("fixedRate: 1s") + "    JOB: {fixedRate: 1s}":               {"the schedule names", "differ only"},
	} {
		t.Run(text, func(t *testing.T) {
			_, err := config.Parse([]byte(text))
			if wantError(t, err, fragments...); strings.Contains(err.Error(), "\n") {
				t.Errorf("several faults:\n%v", err)
			}
		})
	}
}

func TestSchedulesBuiltInCodeAreValidated(t *testing.T) {
	cfg := mustParse(t, "executors.pools: {a: , d: {durable: true}}")
	cfg.Schedules = map[string]config.Schedule{
		"a":   {Pool: "a"},
		"b":   {Pool: "a", Cron: "0 0 0 30 2 *"},
		"c":   {Pool: "a", FixedRate: -1},
		"d":   {Pool: "a", FixedRate: 1, FixedDelay: 1},
		"e":   {Pool: "a", Cron: "@daily", InitialDelay: 1},
		"f":   {FixedRate: 1},
		"g":   {Pool: "x", FixedRate: 1},
		"h":   {Pool: "d", FixedDelay: 1},
		"i":   {Pool: "d", Cron: "@daily", CatchUp: 48 * time.Hour},
		"z":   {Pool: "a", Cron: "TZ=Asia/Tokyo @daily", Zone: time.UTC},
		"j k": {Pool: "a", Cron: "-"},
	}
	wantError(t, cfg.Validate(), "a.cron: nothing says", "b.cron", "never fires", "c.fixedRate: found -1ns", "d.fixedDelay", "both set",
		"e.initialDelay", "f.pool", "g.pool", "h.fixedDelay", "i.catchUp", `schedule name "j k"`, "z.zone")
}

func TestCodeMayChangeTheZoneThatCronNames(t *testing.T) {
	cfg := mustParse(t, oneSchedule("cron: CRON_TZ=Asia/Tokyo @daily"))
	s := cfg.Schedules["job"]
	s.Cron = "CRON_TZ=UTC @daily"
	cfg.Schedules["job"] = s
	if err := cfg.Validate(); err != nil {
		t.Error(err)
	}
}

func TestNextFollowsTheSchedulesZone(t *testing.T) {
	after := time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC)
	for zone, want := range map[string]string{
		"Europe/Berlin": "2026-07-02T02:30:00+02:00",
		"UTC":           "2026-07-02T02:30:00Z",
		"GMT+8":         "2026-07-02T02:30:00+08:00",
		"'-03:30'":      "2026-07-02T02:30:00-03:30",
	} {
		named := "0 30 2 * * * " + strings.Trim(zone, "'")
		for _, schedule := range []config.Schedule{
			mustParse(t, oneSchedule("cron: 0 30 2 * * *", "zone: "+zone)).Schedules["job"],
			mustParse(t, oneSchedule("cron: "+named, "zone: "+zone)).Schedules["job"],
			mustParse(t, oneSchedule("cron: "+named)).Schedules["job"],
			{Cron: named},
		} {
			if got := schedule.Next(after).Format(time.RFC3339); got != want {
				t.Errorf("%+v gave %s, want %s", schedule, got, want)
			}
		}
	}
	for name, alias := range map[string]string{"America/New_York": "US/Eastern", "Asia/Kolkata": "Asia/Calcutta", "UTC": "GMT+0"} {
		mustParse(t, oneSchedule("cron: CRON_TZ="+name+" @daily", "zone: "+alias))
	}
	if got := (config.Schedule{Cron: "@daily"}).Next(after); got.Location() != time.Local || got.Hour() != 0 {
		t.Errorf("without a zone, midnight is %v", got)
	}
	for _, schedule := range []config.Schedule{{}, {FixedRate: time.Second}, {Cron: "-"}, {Cron: "0 0 0 30 2 *"}} {
		if got := schedule.Next(after); !got.IsZero() {
			t.Errorf("%+v gave %v", schedule, got)
		}
	}
}

func TestTenThousandSchedulesAreRead(t *testing.T) {
	text := oneSchedule("fixedRate: 1s") + numbered("    s%[1]d: {cron: '0 0 2 * * *', zone: Europe/Berlin}\n", 9_999)
	if got := len(mustParse(t, text).Schedules); got != 10_000 {
		t.Errorf("read %d schedules", got)
	}
}

func TestTooManySchedulesAreRefusedWithTheLimit(t *testing.T) {
	t.Parallel()
	_, err := config.Parse([]byte(oneSchedule("fixedRate: 1s") + numbered("    s%[1]d: {fixedRate: 1s}\n", 15_000)))
	wantError(t, err, "more than 15000 schedules")
}
