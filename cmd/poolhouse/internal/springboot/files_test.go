package springboot_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/poolhouse/poolhouse/cmd/poolhouse/internal/springboot"
)

// folder holds the text of files by name. In a text, CORE stands for the key of the core size.
type folder map[string]string

func (f folder) enter(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range f {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(strings.ReplaceAll(text, "CORE", "spring.task.execution.pool.core-size")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// wantCore imports the paths. An empty warning means that there must be none.
func wantCore(t *testing.T, paths []string, profiles string, core int, warning string) {
	t.Helper()
	yaml, warnings, err := springboot.Import(paths, strings.Fields(profiles))
	got := readBack(t, yaml, err).Pools["execution"].Core
	if got != core || !strings.Contains(fmt.Sprint(warnings), warning) || (warning == "") != (len(warnings) == 0) {
		t.Errorf("%v with %q gave core %d and %v, want %d and %q", paths, profiles, got, warnings, core, warning)
	}
}

func TestAProfilesFileAppliesOnlyIfActiveInAnyOrderOfArguments(t *testing.T) {
	folder{"application.yml": "CORE: 1", "application-prod.yml": "CORE: 50", "application-dev.yml": "CORE: 2"}.enter(t)
	names := []string{"application-dev.yml", "application-prod.yml", "application.yml"}
	for range 3 {
		for range 2 {
			wantCore(t, names, "prod", 50, "")
			wantCore(t, names, "prod dev", 2, "")
			wantCore(t, names, "dev prod", 50, "")
			wantCore(t, names, "", 1, `this file, for "prod", was skipped`)
			slices.Reverse(names)
		}
		names = append(names[1:], names[0])
	}
	wantCore(t, []string{"."}, "prod", 50, "")
	wantCore(t, []string{"application.yml", "application-prod.yml"}, "prod", 50, "")
	wantCore(t, []string{"application.yml"}, "prod", 1, "application-prod.yml: Spring Boot would read this file too")
	wantCore(t, []string{"application-prod.yml"}, "", 50, "application.yml: Spring Boot would read this file too")
}

func TestFilesOverrideEachOtherAsInBoot(t *testing.T) {
	const importing = "CORE: 1\nspring.config.import: "
	const inProd = "\n---\nspring.config.activate.on-profile: prod\n"
	for name, c := range map[string]struct {
		files           folder
		paths, profiles string
		core            int
		warning         string
	}{
		"properties above YAML":  {folder{"application.properties": "CORE=2", "application.yml": "CORE: 1"}, "application.properties application.yml", "", 2, ""},
		"yml above yaml":         {folder{"application.yaml": "CORE: 1", "application.yml": "CORE: 2"}, ".", "", 2, ""},
		"profile above both":     {folder{"application.properties": "CORE=1", "application-prod.yml": "CORE: 2"}, ".", "prod", 2, ""},
		"config above parent":    {folder{"application.properties": "CORE=1", "config/application.yml": "CORE: 2"}, ".", "", 2, ""},
		"empty files":            {folder{"application.properties": "", "application.yaml": "\n", "application.yml": "CORE: 2"}, ".", "", 2, ""},
		"default profile":        {folder{"application.yml": "CORE: 1", "application-default.yml": "CORE: 2"}, ".", "", 2, "was applied"},
		"broken inactive file":   {folder{"application.yml": "CORE: 1" + inProd, "application-dev.yml": "]"}, ".", "prod", 1, ""},
		"other names, in order":  {folder{"b.yml": "CORE: 1", "a.yml": "CORE: 2"}, "b.yml a.yml", "", 2, ""},
		"another name with dash": {folder{"a.yml": "CORE: 1", "a-dev.yml": "CORE: 2"}, "a.yml a-dev.yml", "", 2, "whatever the profiles"},
		"group members follow their group": {
			folder{"application.yml": "spring.profiles.group.a: m", "application-m.yml": "CORE: 1", "application-b.yml": "CORE: 2"}, ".", "a b", 2, ""},
		"included below active": {
			folder{"application.yml": "spring.profiles.include: i", "application-i.yml": "CORE: 1", "application-a.yml": "CORE: 2"}, ".", "a", 2, ""},
		"include in a profile's file": {
			folder{"application-a.yml": "CORE: 1\nspring.profiles.include: b", "application-b.yml": "CORE: 2"}, ".", "a", 1, "not followed"},
		"property from a profile":  {folder{"application.yml": "n: 1\nCORE: ${n}", "application-prod.properties": "n=2"}, ".", "prod", 2, ""},
		"property that is skipped": {folder{"application.yml": "n: 1\nCORE: ${n}" + inProd + "n: 2"}, ".", "", 1, "was skipped"},
		"profile from a variable":  {folder{"application.yml": "CORE: 1\nspring.profiles.active: ${P}"}, ".", "", 1, `variable "P"`},

		"import":                 {folder{"application.yml": importing + "pools.yml", "pools.yml": "CORE: 2"}, "application.yml", "", 2, ""},
		"later import wins":      {folder{"application.yml": importing + "[a.yml, 'optional:classpath:/b.properties']", "a.yml": "CORE: 2", "b.properties": "CORE=3"}, ".", "", 3, ""},
		"import below next":      {folder{"application.yml": importing + "a.yml\n---\nCORE: 3", "a.yml": "CORE: 2"}, ".", "", 3, ""},
		"import for a profile":   {folder{"application.yml": importing + "file:./a.yml", "a.yml": "CORE: 2", "a-prod.yml": "CORE: 3"}, ".", "prod", 3, ""},
		"import cycle":           {folder{"application.yml": importing + "x/a.yml", "x/a.yml": "CORE: 2\nspring.config.import: ../application.yml"}, ".", "", 2, ""},
		"import not active":      {folder{"application.yml": "CORE: 1" + inProd + "spring.config.import: a.yml", "a.yml": "CORE: 2"}, ".", "", 1, "was skipped"},
		"import chooses profile": {folder{"application.yml": importing + "a.yml" + inProd + "CORE: 2", "a.yml": "spring.profiles.active: prod"}, ".", "", 2, "was applied"},
		"import also named":      {folder{"application.yml": importing + "a.yml", "a.yml": "CORE: 2"}, "a.yml application.yml", "", 1, "also on the command line"},
		"import of a tree":       {folder{"application.yml": importing + "optional:configtree:secrets/"}, ".", "", 1, `"optional:configtree:secrets/" was not read`},
		"import missing":         {folder{"application.yml": importing + "a.yml"}, ".", "", 1, `"a.yml" was not read`},
		"import from outside":    {folder{"x/application.yml": importing + "../a.yml", "a.yml": "CORE: 2"}, "x", "", 1, "was not read"},
	} {
		t.Run(name, func(t *testing.T) {
			c.files.enter(t)
			wantCore(t, strings.Fields(c.paths), c.profiles, c.core, c.warning)
		})
	}
}

func TestPropertiesAreReadAsBootReadsThem(t *testing.T) {
	const inProd = "spring.config.activate.on-profile=prod\nCORE=2"
	for _, c := range []struct {
		text, profiles string
		core           int
		warning        string
	}{
		{"CORE=3", "", 3, ""},
		{"  CORE : 3  \n", "", 3, ""},
		{"CORE 3", "", 3, ""},
		{"CORE=1\nCORE=3", "", 3, ""},
		{"CORE=010", "", 10, ""},
		{"CORE=0x10", "", 16, ""},
		{`CORE=\u0033`, "", 3, ""},
		{"CORE=1\\\n   2\\", "", 12, ""},
		{"# caf\xe9 \\\nCORE=3\n!CORE=4\n=====", "", 3, ""},
		{"CORE=3\npath=c:\\\\\nother=a\\\n#---\\\nCORE=4", "", 3, ""},
		{"\uFEFFCORE=3", "", 3, "byte-order mark"},
		{"CORE=3\nspring.task.execution.thread-name-prefix=é", "", 3, "ISO-8859-1"},
		{"CORE=1\n#---\n" + inProd, "prod", 2, ""},
		{"CORE=1\n!--- \n" + inProd, "", 1, "was skipped"},
		{"CORE=1\n# a comment\n\n#---\n" + inProd, "", 1, "was skipped"},
		{"CORE=1\n# a comment\n#---\n" + inProd, "prod", 2, "starts no new document"},
		{"CORE=1\n#---\n# a comment\n" + inProd, "prod", 2, "starts no new document"},
		{"spring.profiles.active[]=a,prod\nCORE=1\n#---\n" + inProd, "", 2, "was applied"},
	} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			t.Run(c.text, func(t *testing.T) {
				folder{"application.properties": strings.ReplaceAll(c.text, "\n", lineEnd)}.enter(t)
				wantCore(t, []string{"application.properties"}, c.profiles, c.core, c.warning)
			})
		}
	}
}

func TestFilesThatCannotBeReadAreNamed(t *testing.T) {
	folder{
		"application.yml":   "CORE: 1",
		"value.properties":  "a=1\\\n2\nCORE=many",
		"escape.properties": "\n" + `path=c:\users`,
		"twice.properties":  "CORE=1\nspring.task.execution.pool.coreSize=2",
		"empty/other.yml":   "",
	}.enter(t)
	for path, want := range map[string]string{
		"value.properties":    `value.properties:3:1: spring.task.execution.pool.core-size: found "many"`,
		"escape.properties":   "escape.properties:2:1: invalid escape",
		"twice.properties":    "set twice",
		"empty":               "empty: the folder has no application.yml",
		"application-dev.yml": "application-dev.yml: cannot read",
	} {
		if _, _, err := springboot.Import([]string{"application.yml", path}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", path, err)
		}
	}
}
