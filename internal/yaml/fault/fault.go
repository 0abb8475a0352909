// Package fault holds what is wrong with a configuration, and where.
package fault

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxShown is how many faults an error's text spells out.
const MaxShown = 20

// MaxQuoted is how many characters of a text [Quote] shows.
const MaxQuoted = 80

// Position is a place in a file, a whole file or an environment variable. It
// is zero for a configuration that was built in code.
type Position struct {
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Column   int    `json:"column,omitempty"`
	Variable string `json:"variable,omitempty"`
}

// String returns the position as editors read it: file:line:col.
func (p Position) String() string {
	switch {
	case p.Variable != "":
		return "environment variable " + Name(p.Variable)
	case p.Line == 0:
		return Name(p.File)
	default:
		return fmt.Sprintf("%s:%d:%d", Name(p.File), p.Line, p.Column)
	}
}

// Fault is one mistake. Path is the dotted key it concerns, if any.
type Fault struct {
	Position
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

// String returns the fault on one line.
func (f Fault) String() string {
	parts := []string{f.Position.String(), f.Path, f.Message}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// List is the error for a configuration with faults.
type List struct {
	Faults []Fault
	causes []error
}

// Add records a fault.
func (l *List) Add(at Position, path, message string) {
	l.Faults = append(l.Faults, Fault{at, path, message})
}

// AddCause records a fault that [errors.Is] can trace to its cause.
func (l *List) AddCause(at Position, cause error) {
	l.Add(at, "", cause.Error())
	l.causes = append(l.causes, cause)
}

// Sort puts the faults in the order of the given files and their lines, with
// the environment last. A mistake that several pools inherit is kept once.
func (l *List) Sort(files []string) {
	rank := func(f Fault) int {
		if f.Variable != "" {
			return len(files)
		}
		return slices.Index(files, f.File)
	}
	slices.SortStableFunc(l.Faults, func(a, b Fault) int {
		return cmp.Or(rank(a)-rank(b), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Variable, b.Variable))
	})
	seen := map[Fault]bool{}
	l.Faults = slices.DeleteFunc(l.Faults, func(f Fault) bool {
		f.Path = ""
		repeated := seen[f]
		seen[f] = true
		return repeated
	})
}

// Err returns the list as an error, or nil if it is empty.
func (l *List) Err() error {
	if len(l.Faults) == 0 {
		return nil
	}
	return l
}

// Shown returns the first [MaxShown] faults, and how many more there are.
func (l *List) Shown() (shown []Fault, omitted int) {
	n := min(len(l.Faults), MaxShown)
	return l.Faults[:n], len(l.Faults) - n
}

// Error returns one fault per line.
func (l *List) Error() string {
	shown, omitted := l.Shown()
	var lines []string
	for _, f := range shown {
		lines = append(lines, f.String())
	}
	if omitted > 0 {
		lines = append(lines, fmt.Sprintf("... and %d more", omitted))
	}
	return strings.Join(lines, "\n")
}

// Unwrap returns the causes given to [List.AddCause].
func (l *List) Unwrap() []error { return l.causes }

// Quote makes a user's text safe to show: quoted, on one line, short, and
// without the password of a URL.
func Quote(text string) string {
	text = Redact(text)
	if short := fmt.Sprintf("%.*s", MaxQuoted, text); len(short) < len(text) {
		return strconv.Quote(short) + "..."
	}
	return strconv.Quote(text)
}

// Name shows the name of a file or variable as it is, unless that would break
// the line or hide a character.
func Name(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}

// Warning is about something that is legal but unlikely to do what was meant.
// Its message names the fix. Pool is empty unless it is about one pool.
type Warning struct{ Pool, Message string }
