package config_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	yamlv3 "gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func email(t *testing.T, lines ...string) config.Pool {
	t.Helper()
	return mustParse(t, emailPool(lines...)).Pools["email"]
}

func TestATasksKeyMeansWhatItWouldOnThePool(t *testing.T) {
	for _, base := range []string{"core: 1", "retry: {attempts: 3, backoff: 2s, multiplier: 3, jitter: 0.5}, taskTimeout: 10s", "retry.maxBackoff: 30s"} {
		for _, key := range []string{
			"retry: 8", "retry: none", "Task-Timeout: 5m", "taskTimeout: none", "retry: {jitter: 0, delay: 0, multiplier: 0}",
			"retry.backoff: 5m", "retry: {max-attempts: 2, maxDelay: none}", "retry: '${TEST_UNSET:4}'", "retry: ~",
		} {
			pool := email(t, "{"+base+", tasks: {a: {"+key+"}}}")
			want := mustParse(t, emailPool("{"+base+"}")+"---\n"+emailPool(key)).Pools["email"]
			got := pool.ForTask("a")
			testkit.Equal(t, key+" over "+base, fmt.Sprint(got.Retry, got.TaskTimeout), fmt.Sprint(want.Retry, want.TaskTimeout))
			testkit.Equal(t, "another task", pool.ForTask("A"), pool.Settings)
		}
	}
}

func TestPoolsAreEqualIfTheirTasksAre(t *testing.T) {
	pool := email(t, "tasks: {a: {retry: 2}, b: {taskTimeout: 1m}, c: {retry: 4}}")
	runtime.GC()
	testkit.Equal(t, "spelt otherwise", email(t, "tasks: {c.retry.attempts: 4, d: , b: {TASK_TIMEOUT: 60s}, a.retry: 2}"), pool)
	testkit.Equal(t, "one value differs", email(t, "tasks: {a: {retry: 2}, b: {taskTimeout: 1m}, c: {retry: 5}}") == pool, false)
	testkit.Equal(t, "without keys", email(t, "tasks: {a: {}}"), email(t))
}

func TestATasksNameIsTakenAsWritten(t *testing.T) {
	for _, name := range []string{
		"mail.send", "Mail: Send Now", "payment.retry", "sync.taskTimeout", "a.retry.attempts", "retry", "tasks", ".retry", "a.", " a",
		"überweisung", "amqp://user:word.s@host", "${X}", strings.Repeat("long", 100),
	} {
		for _, form := range []string{`tasks: {"%s": {retry: 7}}`, `tasks: {"%s.retry": {attempts: 7}}`, `"tasks.%s.retry.attempts": 7`} {
			line := fmt.Sprintf(form, name)
			testkit.Equal(t, line, email(t, line).ForTask(name).Retry.Attempts, 7)
		}
	}
}

func TestATasksKeysAreOverlaidOneByOne(t *testing.T) {
	base := writeFile(t, "app.yaml", emailPool("retry: 2", "tasks:", "  mail.Send: {retry: {attempts: 3, backoff: 2s}, taskTimeout: 1s}")+
		"    audit:\n  defaults: {tasks: {mail.Send: {retry: {attempts: 9, jitter: 0}}, export: {retry: 4}}}\n")
	overlay := writeFile(t, "production.yaml", emailPool("tasks.mail.Send.retry: 5"))
	t.Setenv("EXECUTORS_POOLS_EMAIL_TASKS_MAIL_SEND_TASK_TIMEOUT", "none")
	t.Setenv("EXECUTORS_POOLS_AUDIT_TASKS_EXPORT_RETRY", "6")
	t.Setenv("EXECUTORS_DEFAULTS_TASKS_MAIL_SEND_RETRY_MAX_BACKOFF", "30s")
	cfg, err := config.Load(base, overlay)
	testkit.NoError(t, err)

	send := cfg.Pools["email"].ForTask("mail.Send")
	testkit.Equal(t, "retry", send.Retry, executor.Retry{Attempts: 5, Backoff: 2 * time.Second, Multiplier: 2, MaxBackoff: 30 * time.Second})
	testkit.Equal(t, "time-out", send.TaskTimeout, 0)
	testkit.Equal(t, "inherited", cfg.Pools["email"].ForTask("export").Retry.Attempts, 4)
	testkit.Equal(t, "inherited and overridden", cfg.Pools["audit"].ForTask("export").Retry.Attempts, 6)
}

func TestAFaultNamesTheTask(t *testing.T) {
	for tasks, want := range map[string][]string{
		"{export: {retry: 0}}":                        {"email.tasks.export.retry.attempts: found \"0\""},
		"{mail.send: {taskTimeout: 60}}":              {`email.tasks."mail.send".taskTimeout: `, "60s"},
		"{export: {retry: '${TEST_UNSET}'}}":          {"tasks.export.retry.attempts: ", "TEST_UNSET"},
		"{export: {max: 4}}":                          {"tasks.export.max: ", "a key of the whole pool"},
		"{export: {attempts: 4}}":                     {"tasks.export.attempts: ", "it belongs under retry"},
		"{export: {timeout: 4s}}":                     {"tasks.export.timeout: ", `did you mean "taskTimeout"?`},
		"{export.retry: {atempts: 4}}":                {"tasks.export.retry.atempts: ", `did you mean "attempts"?`},
		"{export: {tasks: }}":                         {"tasks.export.tasks: ", "unknown key"},
		"{export: {retry: 2}, export.retry: 3}":       {"tasks.export.retry.attempts: set twice"},
		"{export: {retry: 2}, export: {retry: none}}": {"tasks.export: set twice"},
		"{export: 4}":                                 {"tasks.export: ", "want a mapping of retry and taskTimeout"},
		"{'': {retry: 2}}":                            {"email.tasks: ", "want the name of"},
		"[export]":                                    {"email.tasks: found a list", "each task's name"},
	} {
		wantParseError(t, emailPool("tasks: "+tasks), want...)
	}
	wantParseError(t, emailPool("task: {export: }"), `did you mean "tasks"?`)
	wantParseError(t, oneSchedule("fixedRate: 1s", "retry: 3"), "under tasks and the schedule's name")
}

func TestAVariableForATaskMustNameOneTaskAndAKey(t *testing.T) {
	for variable, want := range map[string]string{
		"EXPROT_RETRY": "want a task that a file names under executors.pools.email.tasks",
		"EXPORT_MAX":   `unknown key "MAX" of task "export"`,
		"A_B_RETRY":    `cannot tell the tasks "a.b" and "a:b" apart`,
		"EXPORT_RETRY": `tasks.export.retry.attempts: found "x"`,
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv("EXECUTORS_POOLS_EMAIL_TASKS_"+variable, "x")
			wantParseError(t, emailPool("tasks: {export: , a.b: , 'a:b': }"), variable, want)
		})
	}
}

func TestInheritedTasksCountAgainstTheLimit(t *testing.T) {
	var names strings.Builder
	for i := range 400 {
		fmt.Fprintf(&names, "n%d: , ", i)
	}
	wantParseError(t, fmt.Sprintf("executors: {defaults: {tasks: {%s}}, pools: {%[1]s}}", &names), "more than 100000 names under tasks")
}

func TestAConfigCanBeDumpedAsYAML(t *testing.T) {
	_, err := yamlv3.Marshal(mustParse(t, emailPool("tasks.export.retry: 2")))
	testkit.NoError(t, err)
}
