package health

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// longestQuote is how many characters of a user's text a reason shows.
const longestQuote = 200

// sentences joins those that are not empty.
func sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// when returns the text if the condition holds, and otherwise nothing.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// capital is for a text of ours that starts with an ASCII letter.
func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// excerpt makes a user's text short, and one line of printable characters.
func excerpt(text string) string {
	printable := strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, shorten(text))
	return strings.TrimSuffix(strings.Join(strings.Fields(printable), " "), ".")
}

func quoted(text string) string { return strconv.Quote(shorten(text)) }

func shorten(text string) string {
	characters := 0
	for i := range text {
		if characters++; characters > longestQuote {
			return text[:i] + "…"
		}
	}
	return text
}

func taskName(name string) string {
	switch name {
	case "":
		return "an unnamed task"
	case inspect.OtherNames:
		return fmt.Sprintf("a task beyond the first %d names", inspect.MaxNames)
	}
	return "task " + quoted(name)
}

// label reads like `task "send" (key "7") on email-3`.
func label(task inspect.Task) string {
	worker := "its caller"
	if task.Worker != "" {
		worker = excerpt(task.Worker)
	}
	return taskName(task.Name) + when(task.Key != "", " (key "+quoted(task.Key)+")") + " on " + worker
}

func tasks(n int) string { return counted(n, "task") }

func counted(n int, noun string) string { return whole(n) + " " + noun + when(n != 1, "s") }

// whole puts commas between the thousands of a count.
func whole(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", whole(n/1000), n%1000)
}

// significant rounds to three significant digits.
func significant(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64) // it parses what it has printed
	return rounded
}

func number(x float64) string { return strconv.FormatFloat(significant(x), 'f', -1, 64) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*math.Min(share, 1)) }

func span(d time.Duration) string { return seconds(d.Seconds()) }

func seconds(s float64) string {
	switch {
	case s <= 0:
		return "0 s"
	case s < 1e-6:
		return "under 1 µs"
	case s < 0.001:
		return number(s*1e6) + " µs"
	case s < 1:
		return number(s*1e3) + " ms"
	case s < 120:
		return number(s) + " s"
	case s < 7200:
		return number(s/60) + " min"
	}
	return number(s/3600) + " h"
}

func ago(now, then time.Time) string {
	if now.Sub(then) < time.Second {
		return "just now"
	}
	return span(now.Sub(then).Round(time.Second)) + " ago"
}
