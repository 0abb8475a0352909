package config_test

import (
	"testing"

	"github.com/poolhouse/poolhouse/config"
)

func TestDefaultPoolIsValid(t *testing.T) {
	cfg := config.Config{Pools: map[string]config.Pool{"email": config.DefaultPool()}}
	if err := cfg.Validate(); err != nil {
		t.Fatal(err)
	}
}
