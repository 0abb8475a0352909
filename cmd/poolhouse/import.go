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
	summary: "Convert Spring Boot's spring.task settings, from YAML or .properties files.",
	usage:   "  poolhouse import [--profile NAMES] FILE_OR_FOLDER...",
	setUp: func(flags *flag.FlagSet) action {
		var profiles []string
		flags.Func("profile", "`names` of the active profiles, with commas (default: the files' own choice)", func(names string) error {
			profiles = append(profiles, strings.Fields(strings.ReplaceAll(names, ",", " "))...)
			return nil
		})
		return func(files []string, stdout, stderr io.Writer) error {
			if len(files) == 0 {
				return misuse("name a file or folder to import")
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
