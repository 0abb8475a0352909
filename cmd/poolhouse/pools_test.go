package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestPoolsPausesAndResumesADurablePool(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		store, file := db.Open(t), filepath.Join(t.TempDir(), "app.yaml")
		testkit.NoError(t, os.WriteFile(file, []byte(db.YAML("pools: {email: {durable: true, paused: true}, local: {}}")), 0o600))
		for _, step := range []struct {
			args   []string
			exit   int
			output string
			paused bool
		}{
			{[]string{"pause", file, "emial"}, exitFailed, `no pool "emial"; did you mean "email"?`, false},
			{[]string{"pause", file, "local"}, exitFailed, "not durable", false},
			{[]string{"pause", file}, exitUsage, "and then the pool", false},
			{[]string{"stop", file, "email"}, exitUsage, "want pause or resume", false},
			{[]string{"pause", file, "email"}, exitOK, `pool "email" is paused for all replicas`, true},
			{[]string{"pause", file, "email"}, exitOK, "was already paused", true},
			{[]string{"resume", file, "email"}, exitOK, "still says paused: true", false},
			{[]string{"resume", file, "email"}, exitOK, "was not paused", false},
		} {
			var output bytes.Buffer
			exit := run(append([]string{"pools"}, step.args...), &output, &output)
			news, err := store.Poll(t.Context(), []storage.Interest{{Pool: "email"}})
			testkit.NoError(t, err)
			if exit != step.exit || !strings.Contains(output.String(), step.output) || news[0].Paused != step.paused {
				t.Errorf("%v: exit %d, paused %v: %s", step.args, exit, news[0].Paused, &output)
			}
		}
	})
}
