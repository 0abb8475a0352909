package config_test

import (
	"fmt"
	"time"

	"github.com/poolhouse/poolhouse/config"
)

func ExampleLoad() {
	cfg, err := config.Load("testdata/base.yaml", "testdata/production.yaml")
	if err != nil {
		fmt.Println(err)
		return
	}
	email := cfg.Pools["email"]
	fmt.Println(email.Core, email.Max, email.Policy)
	// Output: 4 100 caller-runs
}

func ExampleParse() {
	cfg, err := config.Parse([]byte(`
executors:
  pools:
    email:
      core-pool-size: 4
      max: ${EXAMPLE_EMAIL_MAX:16}
      keepAlive: PT30S
      rejectedExecutionHandler: CallerRunsPolicy
`))
	if err != nil {
		fmt.Println(err)
		return
	}
	email := cfg.Pools["email"]
	fmt.Println(email.ThreadNamePrefix, email.Core, email.Max, email.KeepAlive, email.Policy)
	// Output: email- 4 16 30s caller-runs
}

func ExampleParse_faults() {
	_, err := config.Parse([]byte(`executors:
  pools:
    email:
      core: 8
      max: 4
      polcy: block
`))
	fmt.Println(err)
	// Output:
	// <yaml>:4:13: executors.pools.email.core: core (8) is above max (4); lower core or raise max (max is set at <yaml>:5:12)
	// <yaml>:6:7: executors.pools.email.polcy: unknown key "polcy"; did you mean "policy"?
}

func ExampleConfig_Validate() {
	email := config.DefaultPool()
	email.Core, email.Max = 4, 16
	email.AwaitTermination = 20 * time.Second
	cfg := &config.Config{Default: "emial", Pools: map[string]config.Pool{"email": email}}
	fmt.Println(cfg.Validate())
	// Output: executors.default: found "emial", want a declared pool: email; did you mean "email"?
}
