package main

import (
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/poolhouse/poolhouse/cmd/poolhouse/internal/springboot"
)

var importCommand = command{
	name:    "import",
	summary: "Convert Spring Boot's spring.task.execution settings.",
	usage:   "  poolhouse import [--profile NAMES] application.yml [application-prod.yml ...]",
	setUp: func(flags *flag.FlagSet) action {
		var profiles []string
		flags.Func("profile", "`names` of the active profiles, with commas (default: the file's own choice)", func(names string) error {
			profiles = append(profiles, strings.Fields(strings.ReplaceAll(names, ",", " "))...)
			return nil
		})
		return func(files []string, stdout, stderr io.Writer) error {
			if len(files) == 0 {
				return misuse("name a file to import")
			}
			yaml, warnings, err := springboot.Import(files, profiles)
			for _, warning := range warnings {
				fmt.Fprintln(stderr, "warning:", warning)
			}
			fmt.Fprint(stdout, yaml)
			return err
		}
	},
}
