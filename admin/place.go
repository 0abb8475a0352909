package admin

import (
	"fmt"
	"path"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// program knows whose code the calls in a stack are. A package's path does not
// tell: "shop/mail" can be the user's, while "net/mail" is the standard library's.
type program struct {
	// own lists the modules that were built from the user's folders, and
	// dependencies those that were downloaded.
	own, dependencies []string
}

var thisProgram = sync.OnceValue(func() (p program) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return p
	}
	p.own = []string{info.Main.Path}
	for _, module := range info.Deps {
		if module.Replace != nil && module.Replace.Version == "(devel)" || module.Version == "(devel)" {
			p.own = append(p.own, module.Path)
		} else {
			p.dependencies = append(p.dependencies, module.Path)
		}
	}
	return p
})

var poolhouseModule = path.Dir(reflect.TypeFor[Handler]().PkgPath())

// origin is whose code a call is. A higher one tells the user more.
type origin int

const (
	fromPoolhouse origin = iota
	fromStandardLibrary
	fromDependency
	fromUser
)

// placeIn sums up a stack in one line, such as "mail.Send mail.go:42 [select]". It
// names the innermost call in the user's code or, if there is none, in a library.
func (p program) placeIn(stack string) string {
	header, calls, _ := strings.Cut(stack, "\n")
	calls, _, _ = strings.Cut(calls, "\ncreated by ")
	best, place := fromPoolhouse, ""
	// Each call has a line for its function, and then an indented one for its file.
	var function string
	for line := range strings.SplitSeq(calls, "\n") {
		file, indented := strings.CutPrefix(line, "\t")
		if !indented {
			function = line[:max(0, strings.LastIndex(line, "("))]
			continue
		}
		file, _, _ = strings.Cut(file, " +0x")
		if from := p.originOf(function, file); from > best {
			name := strings.ReplaceAll(path.Base(function), "%2e", ".")
			best, place = from, fmt.Sprintf("%s %s [%s]", name, path.Base(file), stateIn(header))
		}
	}
	return place
}

func (p program) originOf(function, file string) origin {
	folder, name := path.Split(function)
	name, _, _ = strings.Cut(name, ".")
	pkg := folder + strings.ReplaceAll(name, "%2e", ".") // a stack escapes the dots in a path's last element
	isIn := func(module string) bool { return pkg == module || strings.HasPrefix(pkg, module+"/") }
	host, _, _ := strings.Cut(pkg, "/")
	switch {
	case isIn(poolhouseModule) && !strings.Contains(file, "_test.go:"):
		return fromPoolhouse
	case pkg == "main" || slices.ContainsFunc(p.own, isIn):
		return fromUser
	case strings.Contains(host, ".") || slices.ContainsFunc(p.dependencies, isIn):
		return fromDependency
	default:
		return fromStandardLibrary
	}
}

// stateIn reads "select" from "goroutine 7 [select, 2 minutes]:".
func stateIn(header string) string {
	_, state, _ := strings.Cut(strings.TrimSuffix(header, "]:"), "[")
	state, _, _ = strings.Cut(state, ",")
	state, _, _ = strings.Cut(state, " labels:")
	return state
}
