package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"math/big"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/sizing"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

var sizeCommand = command{
	name:    "size",
	summary: "Work out a pool's size from its load or its kind of work.",
	usage: `  poolhouse size --usual RATE [--peak RATE] --time DURATION --wait DURATION [--name NAME]
  poolhouse size --kind cpu [--cpus COUNT] [--name NAME]
  poolhouse size --kind io --waiting DURATION --working DURATION [--utilisation SHARE] [--cpus COUNT] [--name NAME]`,
	setUp: func(flags *flag.FlagSet) action {
		s := &sizer{flags: flags, cpus: big.NewRat(int64(runtime.GOMAXPROCS(0)), 1), utilisation: big.NewRat(1, 1)}
		flags.StringVar(&s.name, "name", "work", "the pool's `name` (default: work)")
		flags.StringVar(&s.kind, "kind", "", "size by the `kind` of work: cpu or io")
		flags.Func("usual", "the usual `rate`, in tasks per second", into(&s.load.Usual, parseAmount))
		flags.Func("peak", "the highest `rate`, in tasks per second (default: the usual one)", into(&s.load.Peak, parseAmount))
		flags.Func("time", "the `duration` of one task", into(&s.load.Time, parseTime))
		flags.Func("wait", "the longest `duration` that a task may wait in the queue", into(&s.load.Wait, parseWait))
		flags.Func("cpus", "the `count` of CPUs where the pool will run (default: this machine's)", into(&s.cpus, parseAmount))
		flags.Func("utilisation", "the `share` of the CPUs to use, as 0.8 or 80% (default: all)", into(&s.utilisation, parseShare))
		flags.Func("waiting", "the `duration` for which a task waits for I/O", into(&s.waiting, parseWait))
		flags.Func("working", "the `duration` for which a task uses a CPU", into(&s.working, parseTime))
		return s.run
	},
}

type sizer struct {
	flags             *flag.FlagSet
	name, kind        string
	load              sizing.Load
	cpus, utilisation *big.Rat
	waiting, working  time.Duration
}

func (s *sizer) run(args []string, stdout, _ io.Writer) error {
	if len(args) > 0 {
		return misuse("unexpected argument %s", fault.Quote(args[0]))
	}
	named := config.Config{Pools: map[string]config.Pool{s.name: config.DefaultPool()}}
	if err := named.Validate(); err != nil {
		return misuse("--name: %w", err)
	}
	lines, err := s.size()
	if err != nil {
		return usageError{err}
	}
	fmt.Fprintf(stdout, "executors:\n  pools:\n    %s:\n", yamlfile.Quote(s.name))
	for _, line := range lines {
		fmt.Fprintf(stdout, "      # %s\n      %s: %s\n", line.Working, line.Key, line.Value)
	}
	return nil
}

func (s *sizer) size() ([]sizing.Line, error) {
	switch strings.TrimSuffix(strings.ToLower(s.kind), "-bound") {
	case "":
		if err := s.expect("a load", []string{"usual", "time", "wait"}, "peak"); err != nil {
			return nil, err
		}
		s.load.Peak = cmp.Or(s.load.Peak, s.load.Usual)
		return s.load.Size()
	case "cpu":
		if err := s.expect("--kind cpu", nil, "cpus"); err != nil {
			return nil, err
		}
		return sizing.CPUBound(s.cpus)
	case "io":
		if err := s.expect("--kind io", []string{"waiting", "working"}, "cpus", "utilisation"); err != nil {
			return nil, err
		}
		return sizing.IOBound(s.cpus, s.utilisation, s.waiting, s.working)
	}
	return nil, fmt.Errorf("--kind is %s, want cpu or io", fault.Quote(s.kind))
}

// expect checks that a method has its flags, and none that it would ignore.
func (s *sizer) expect(method string, required []string, optional ...string) error {
	var given []string
	s.flags.Visit(func(f *flag.Flag) { given = append(given, f.Name) })
	allowed := slices.Concat(required, optional, []string{"name", "kind"})
	for _, name := range given {
		if !slices.Contains(allowed, name) {
			return fmt.Errorf("--%s has no part in sizing by %s", name, method)
		}
	}
	missing := slices.DeleteFunc(required, func(name string) bool { return slices.Contains(given, name) })
	if len(missing) > 0 {
		return fmt.Errorf("sizing by %s needs --%s", method, strings.Join(missing, " and --"))
	}
	return nil
}
