package config_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/poolhouse/poolhouse/config"
)

func windowsUTF16(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"))) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return string(data)
}

func TestTheFormOfAFileMakesNoDifference(t *testing.T) {
	plain := emailPool("core: 4", "max: 8")
	want := mustParse(t, plain)
	for name, text := range map[string]string{
		"BOM and CRLF":          "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM after cat":         "server: 1\n\uFEFF" + plain,
		"UTF-16":                windowsUTF16(plain),
		"comments":              "# 线程池 🧵\n" + emailPool("core: 4 # ядро", "max: 8 # حد"),
		"JSON":                  `{"executors": {"pools": {"email": {"core": 4, "max": 8}}}}`,
		"dotted":                "executors.pools.email.core: 4\nExecutors:\n  POOLS.email: {max: 8}",
		"the application's own": "db: ${TEST_UNSET}\ndb: &x [*x]\nexecutor: {threads: 1}\n" + plain,
		"empty documents":       "---\n---\n" + plain + "---\n",
		"later document":        emailPool("core: 4", "max: 5") + "---\n" + emailPool("core:", "maxSize: 8"),
		"defaults":              "executors:\n  pools: {email: {max: 8}}\n  defaults: {core: 4, max: 99}",
		"alias":                 "n: &n 4\n" + emailPool("core: *n", "max: 8"),
		"own key beats merged":  "a: &a {corePoolSize: 1, max: 8}\n" + emailPool("core: 4", "<<: *a"),
		"first merged wins":     "a: &a {core: 4}\nb: &b {<<: *a, coreSize: 2, max: 8}\n" + emailPool("<<: [*a, *b]"),
		"dotted beats merged":   "a: &a {core: 1, max: 8}\n" + emailPool("<<: *a") + "executors.pools.email.core: 4",
		"merged at the top":     "a: &a {executors.pools.email: {core: 4, max: 8}}\n<<: *a",
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustParse(t, text); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestAWrongStructureIsRefusedWithItsCause(t *testing.T) {
	badIndent := emailPool("core: 1", "max: 2") + "     policy: block\n    audit:\n"
	for text, fragments := range map[string][]string{
		" \n":                                   {"empty"},
		"# nothing":                             {"no pools"},
		"executors: {pools: {}}":                {"no pools"},
		"spring: {task: {}}":                    {"no pools", "poolhouse import"},
		"- a":                                   {"found a list at the top"},
		"executers: {pools: {a: {}}}":           {`did you mean "executors"?`},
		"executor.pools.a.core: 1":              {`did you mean "executors"?`},
		"executors: {pool: {a: {}}}":            {`did you mean "pools"?`},
		"executors: {core: 1}":                  {"belongs under defaults"},
		"executors: {pools: [{name: a}]}":       {"found a list"},
		"executors: {pools: {a: , core: 4}}":    {"indent it"},
		"executors: {pools: {a b: }}":           {`pool name "a b"`},
		"executors: {pools: {a.b: {core: 1}}}":  {"a pool's name cannot hold one"},
		"executors: {pools: {a-b: , A_B: }}":    {`"a-b" and "A_B" differ only`},
		"executors: {default: A, pools: {a: }}": {`executors.default: found "A"`, `did you mean "a"?`},
		"executors: &e {pools: *e}":             {"cycle"},
		"executors: &e {<<: *e}":                {"cycle"},
		emailPool("<<: 4"):                      {"want a mapping to merge"},
		emailPool("core: 1", "core: 1"):         {"set twice", "line 4", "line 5"},
		emailPool("max: 1", "Max-Pool-Size: 2"): {"set twice", "line 4", "line 5"},

		emailPool("core: 1") + "executors.pools.email.coreSize: 1":      {"set twice", "line 4", "line 5"},
		emailPool("core: 1") + "    email: {max: 2}":                    {"set twice", "line 3", "line 5"},
		"a: &a\n  max: 1\n  maxSize: 2\n" + emailPool("<<: *a"):         {"set twice", "line 2", "line 3"},
		emailPool("core: 1") + "\u00a0\u00a0max: 2":                     {":5:1", "no-break"},
		emailPool("core:\u00a01", "max: 2"):                             {"no-break"},
		emailPool("core: 1") + "\tmax: 2":                               {":5:1", "tabs"},
		emailPool("core: 1", "max: *nowhere", "order: lifo"):            {":5:1", "nowhere"},
		emailPool("core: 1", "# caf\xe9 au lait", "max: 2", "order: x"): {":5:1", "UTF-8"},

		"```yaml\n" + emailPool() + "```": {":1:1", "Markdown"},
		badIndent:                         {":6:1", "indentation"},
		windowsUTF16(badIndent):           {":6:1", "indentation"},
	} {
		t.Run(text, func(t *testing.T) { wantParseError(t, text, fragments...) })
	}
}

func TestLaterFilesOverrideKeyByKey(t *testing.T) {
	cfg, err := config.Load(
		writeFile(t, "a.yaml", emailPool("core: 2", "max: ${TEST_UNSET}")+"  default: email"),
		writeFile(t, "b.yaml", "# Nothing here yet.\n"),
		writeFile(t, "c.yaml", emailPool("max: 9")+"    audit:\n  defaults: {core: 3}\n  default: audit"))
	if err != nil {
		t.Fatal(err)
	}
	wantSize(t, cfg.Pools["email"], 2, 9)
	wantSize(t, cfg.Pools["audit"], 3, 3)
	if cfg.Default != "audit" {
		t.Errorf("the default pool is %q", cfg.Default)
	}
}

func TestFaultsComeTogetherInFileOrder(t *testing.T) {
	t.Setenv("EXECUTORS_POOLS_EMAIL_GROWTH", "x")
	_, err := config.Load(
		writeFile(t, "z.yaml", emailPool("core: 8", "max: 9", "order: x", "keepAlive: ${TEST_UNSET}", "bogus: 1")),
		writeFile(t, "a.yaml", emailPool("max: 2", "order: lifo")))
	wantError(t, err, "z.yaml:6:", "z.yaml:7:", "z.yaml:8:", "a.yaml:4:12: executors.pools.email.max", "z.yaml:4:13", "EXECUTORS_POOLS_EMAIL_GROWTH")
}

func TestOneMistakeIsOneFault(t *testing.T) {
	for _, text := range []string{
		"executors: {defaults: {core: 5, max: 4}, pools: {a: , b: }}",
		"executors: {pools: {a: &a {bogus: 1}, b: *a}}",
		emailPool("core: 5000", "max: many"),
		emailPool("core: [1]", "max: unbounded"),
		emailPool("core: 0", "max: ${TEST_UNSET}"),
	} {
		if _, err := config.Parse([]byte(text)); err == nil || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q gave:\n%v", text, err)
		}
	}
}

func TestAnUnreadableFileIsNamed(t *testing.T) {
	_, err := config.Load("testdata/base.yaml", "testdata/missing.yaml", "testdata")
	wantError(t, err, "testdata/missing.yaml: cannot read", "testdata: cannot read")
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v does not match fs.ErrNotExist", err)
	}
	_, err = config.Load()
	wantError(t, err, "no configuration file")
}

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

func TestInputPastALimitIsRefused(t *testing.T) {
	pools := func(n int) string { return "executors:\n pools:\n" + numbered("  p%[1]d:\n", n) }
	if got := len(mustParse(t, pools(10_000)).Pools); got != 10_000 {
		t.Errorf("read %d pools of 10000", got)
	}
	wantParseError(t, pools(10_001), "more than 10000 pools")
	wantParseError(t, emailPool("threadNamePrefix: "+strings.Repeat("x", 4097)), "limit is 4096")
	wantParseError(t, "a0: &a0 {threadNamePrefix: "+strings.Repeat("x", 100)+"}\n"+
		numbered("a%[1]d: &a%[1]d {<<: [*a%[2]d, *a%[2]d]}\n", 60)+emailPool("<<: *a60"), "aliases expand")
	wantParseError(t, "a0: &a0 {}\n"+numbered("a%[1]d: &a%[1]d {<<: *a%[2]d}\n", 200)+emailPool("<<: *a200"), "nested more than 100")
	_, err := config.Load(writeFile(t, "big.yaml", emailPool()+strings.Repeat("#", 4<<20)))
	wantError(t, err, "big.yaml", "4 MiB")
}

func TestASyntaxErrorInAHugeFileStillHasALine(t *testing.T) {
	wantParseError(t, strings.Repeat("# padding\n", 30_000)+"a: b: c\n", ":30001:1: invalid YAML")
}

func TestOnlyTheFirstFaultsArePrinted(t *testing.T) {
	t.Parallel()
	_, err := config.Parse([]byte(emailPool() + numbered("      k%[1]d: 1\n", 50)))
	wantError(t, err, `"k1"`, `"k20"`, "\n... and 30 more")
	if lines := strings.Count(err.Error(), "\n") + 1; lines != 21 {
		t.Errorf("the error has %d lines", lines)
	}
	wantParseError(t, emailPool()+numbered("      k%[1]d: 1\n", 10_001), "stopped after 10000 faults")
}

func TestLongNamesThatDifferOnlyAtTheEndStayApart(t *testing.T) {
	long := strings.Repeat("x", 200)
	t.Setenv("EXECUTORS_POOLS_"+strings.ToUpper(long)+"A_MAX", "3")
	t.Setenv("EXECUTORS_POOLS_"+strings.ToUpper(long)+"B_MAX", "4")
	text := "executors:\n  pools: {~a: {core: 1}, ~b: {core: 2}}\n  schedules: {~a: {pool: ~a, fixedRate: 1s}, ~b: {pool: ~b, fixedRate: 2s}}\n"
	cfg, err := config.Load(writeFile(t, "app.yaml", strings.ReplaceAll(text, "~", long)))
	if err != nil {
		t.Fatal(err)
	}
	wantSize(t, cfg.Pools[long+"a"], 1, 3)
	wantSize(t, cfg.Pools[long+"b"], 2, 4)
	if len(cfg.Schedules) != 2 {
		t.Errorf("got %d schedules, want 2", len(cfg.Schedules))
	}
}
