package configs_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/poolhouse/poolhouse/configs"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

// The API check cannot see a change to this file, which can keep a program from starting.
func TestAppNeverChanges(t *testing.T) {
	testkit.Equal(t, "checksum of app.yaml", fmt.Sprintf("%.8x", sha256.Sum256(configs.App())), "1cb64bbf6d8eea17")
}
