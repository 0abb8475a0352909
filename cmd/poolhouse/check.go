package main

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/describe"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

var checkCommand = command{
	name:    "check",
	summary: "Print each pool's effective settings and the warnings, or the faults.",
	usage:   "  poolhouse check [--json] FILE...",
	setUp: func(flags *flag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print one JSON object, for scripts")
		return func(files []string, stdout, _ io.Writer) error {
			if len(files) == 0 {
				return misuse("name a file to check")
			}
			cfg, err := config.Load(files...)
			if *asJSON {
				return printReport(stdout, cfg, err)
			}
			if err == nil {
				printSettings(stdout, cfg)
			}
			return err
		}
	},
}

// printSettings prints YAML that reads back as the same configuration.
func printSettings(w io.Writer, cfg *config.Config) {
	fmt.Fprintln(w, "executors:")
	if cfg.Default != "" {
		fmt.Fprintf(w, "  default: %s\n", yamlfile.Quote(cfg.Default))
	}
	fmt.Fprintln(w, "  pools:")
	for _, name := range slices.Sorted(maps.Keys(cfg.Pools)) {
		fmt.Fprintf(w, "    %s:\n", yamlfile.Quote(name))
		for _, setting := range describe.Settings(cfg.Pools[name]) {
			fmt.Fprintf(w, "      %s: %s\n", setting.Key, setting.Value)
		}
	}
	for _, warning := range describe.Warnings(cfg) {
		fmt.Fprintf(w, "# warning: pool %s: %s\n", warning.Pool, warning.Message)
	}
}
