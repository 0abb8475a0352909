// Command bench measures poolhouse against other Go pools, and prints Markdown
// tables of medians and ratios.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
)

func main() {
	rounds := flag.Int("rounds", 15, "how often each contender runs each workload")
	sections := flag.String("run", "S1,S16,A,B,C,D,E,cores,latency,retries,rates,memory,scaling", "a list of what to measure")
	contenders := flag.String("only", "", "a regular expression that picks the contenders")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	only, err := regexp.Compile(*contenders)
	if err != nil || *rounds < 1 {
		log.Fatalf("need a valid -only and at least one round (%v)", err)
	}
	plan, err := sectionsNamed(*sections)
	if err != nil {
		log.Fatal(err)
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}

	fmt.Printf("%s %s/%s, GOMAXPROCS %d, medians of %d interleaved rounds\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), *rounds)
	for _, section := range plan {
		section(options{rounds: *rounds, only: only})
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
