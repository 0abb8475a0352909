package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/cron"
	"github.com/poolhouse/poolhouse/internal/describe"
	"github.com/poolhouse/poolhouse/internal/inside"
	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

var checkCommand = command{
	name:    "check",
	summary: "Print the effective settings, the next firings and the warnings, or the faults.",
	usage:   "  poolhouse check [--json] FILE...",
	setUp: func(flags *flag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print one JSON object, for scripts")
		return func(files []string, stdout, _ io.Writer) error {
			if len(files) == 0 {
				return misuse("name a file to check")
			}
			cfg, warnings, err := check(files)
			if *asJSON {
				return printReport(stdout, cfg, warnings, err)
			}
			if err == nil {
				printSettings(stdout, cfg, warnings)
			}
			return err
		}
	},
}

// check finds what a start would, short of connecting to the store.
func check(files []string) (_ *config.Config, warnings []describe.Warning, _ error) {
	cfg, err := config.Load(files...)
	if err != nil {
		return nil, nil, err
	}
	if describe.UsesStore(cfg) {
		store, err := connect(cfg)
		if err != nil {
			return nil, nil, err
		}
		defer store.Close()
		for _, message := range store.Warnings() {
			warnings = append(warnings, describe.Warning{Message: "store: " + message})
		}
	}
	return cfg, append(warnings, describe.Warnings(cfg)...), nil
}

// printSettings prints YAML that reads back as the same configuration, but for
// the store's password.
func printSettings(w io.Writer, cfg *config.Config, warnings []describe.Warning) {
	fmt.Fprintln(w, "executors:")
	printKeys(w, "  ", slices.DeleteFunc(describe.ServiceSettings(cfg), func(s describe.Setting) bool {
		return s.Key == poolkey.Default.Name && cfg.Default == ""
	}))
	fmt.Fprintln(w, "  pools:")
	for _, name := range slices.Sorted(maps.Keys(cfg.Pools)) {
		fmt.Fprintf(w, "    %s:\n", yamlfile.Quote(name))
		var derived []string
		if inside.Of(cfg).IsDerived(cfg.Pools[name], poolkey.MaxBackoff) {
			// Read back, it would count as chosen, and cut the backoff of executor.Retrying.
			derived = append(derived, poolkey.MaxBackoff.Name)
		}
		printKeys(w, "      ", describe.Settings(cfg.Pools[name]), derived...)
		printTasks(w, "      ", cfg.Pools[name])
	}
	if len(cfg.Schedules) > 0 {
		fmt.Fprintln(w, "  schedules:")
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Schedules)) {
		fmt.Fprintf(w, "    %s:\n", yamlfile.Quote(name))
		printSchedule(w, "      ", cfg.Schedules[name])
	}
	for _, warning := range warnings {
		if warning.Pool == "" {
			fmt.Fprintf(w, "# warning: %s\n", warning.Message)
		} else {
			fmt.Fprintf(w, "# warning: pool %s: %s\n", warning.Pool, warning.Message)
		}
	}
}

// printKeys nests dotted keys under their first part. The derived keys are printed as
// comments, so that they do not read back as chosen.
func printKeys(w io.Writer, indent string, settings []describe.Setting, derived ...string) {
	openParent := ""
	for _, setting := range settings {
		setting.Value = placeholder.Literal(setting.Value).String() // a ${ in a value must read back as text
		comment := ""
		if slices.Contains(derived, setting.Key) {
			comment = "# "
		}
		parent, child, isNested := strings.Cut(setting.Key, ".")
		if !isNested {
			fmt.Fprintf(w, "%s%s%s: %s\n", indent, comment, setting.Key, setting.Value)
			continue
		}
		if parent != openParent {
			fmt.Fprintf(w, "%s%s:\n", indent, parent)
			openParent = parent
		}
		fmt.Fprintf(w, "%s  %s%s: %s\n", indent, comment, child, setting.Value)
	}
}

func printTasks(w io.Writer, indent string, pool config.Pool) {
	for i, task := range describe.Tasks(pool) {
		if i == 0 {
			fmt.Fprintf(w, "%s%s:\n", indent, poolkey.Tasks)
		}
		fmt.Fprintf(w, "%s  %s:\n", indent, yamlfile.Quote(task))
		printKeys(w, indent+"    ", describe.TaskSettings(pool, task))
	}
}

func printSchedule(w io.Writer, indent string, schedule config.Schedule) {
	var derived []string
	if schedule.Zone == nil && cron.ZoneOf(schedule.Cron) != nil {
		derived = append(derived, poolkey.Zone.Name)
	}
	printKeys(w, indent, describe.ScheduleSettings(schedule), derived...)
	label := "next"
	if schedule.Disabled {
		label = "next, if enabled"
	}
	for _, firing := range nextFirings(schedule) {
		fmt.Fprintf(w, "%s# %s: %s (%s)\n", indent, label, firing.Format(time.RFC3339), firing.Format("Monday, MST"))
	}
}

// nextFirings returns the next three times of a cron schedule, and none for any other.
func nextFirings(schedule config.Schedule) []time.Time {
	firings := []time.Time{}
	expression, err := cron.Parse(schedule.Cron) // once, where Schedule.Next would for each time
	if err != nil {
		return firings
	}
	at := time.Now().In(cmp.Or(schedule.Zone, time.Local))
	for range 3 {
		at = expression.Next(at)
		firings = append(firings, at)
	}
	return firings
}
