package yamlfile_test

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// topLevel is a place for a walk that reads only the top of a document.
type topLevel bool

func (topLevel) Descend(string, func() []string) topLevel { return false }
func (topLevel) Path() string                             { return "" }
func (p topLevel) HasKeys() bool                          { return bool(p) }

// read returns a file's top-level keys with their values, or else its faults.
func read(data string) string {
	var faults fault.List
	var found []string
	file := yamlfile.Parse("f", []byte(data), &faults)
	for _, document := range file.Documents {
		for _, e := range yamlfile.Walk(file, document, topLevel(true)) {
			found = append(found, e.Name+"="+e.Value.Value)
		}
	}
	if err := faults.Err(); err != nil {
		return err.Error()
	}
	return strings.Join(found, " ")
}

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestVersionLinesAndByteOrderMarksMakeNoDifference(t *testing.T) {
	for _, text := range []string{
		"%YAML 1.2\n---\na: 1\nb: 2\n",
		"\uFEFF# top\n%YAML  1.2 # why\n%TAG ! x\n\n---\na: 1\n...\n%YAML 1.2\n---\nb: 2\n",
		"%YAML 1.1\n---\na: 1\nb: 2\n",
		"a: 1\n\uFEFF---\nb: 2\n",
		"a: 1\n---\n\uFEFFb: 2\n",
		"a: 1\n\uFEFF# the second file\n---\nb: 2\n",
		"\uFEFF\uFEFFa: 1\nb: 2\n",
	} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			text := strings.ReplaceAll(text, "\n", lineEnd)
			for _, data := range []string{text, asUTF16(text, binary.LittleEndian), asUTF16(text, binary.BigEndian)} {
				if got := read(data); got != "a=1 b=2" {
					t.Errorf("%q gave %s", data, got)
				}
			}
		}
	}
}

func TestMessagesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"%YAML 2.0\n---\na: 1":                     "version other than 1.1 or 1.2",
		"%YAML 1.2\na: 1":                          "must be followed by a line of ---",
		"a:\n  b:\u00a01\n\n  # why\n  c: 2":       "no-break",
		"%YAML 1.1\na: 1":                          "must be followed by a line of ---",
		"a: 1\uFEFFb: 2\n":                         "byte-order mark",
		asUTF16("a: 1", binary.LittleEndian) + "x": "not valid UTF-16",
	} {
		if got := read(text); !strings.Contains(got, want) {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestCostlyFilesGiveAResultOrARefusalInBoundedMemory(t *testing.T) {
	const mostAllocated = 100 << 20
	fill := func(unit string) string { return strings.Repeat(unit, (yamlfile.MaxSize-100)/len(unit)) }
	var keys, directives strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&keys, "k%d,", i)
		fmt.Fprintf(&directives, "%%TAG !t%d! a\n", i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"repeated merges":  {"x: &x {" + strings.Repeat("a,", 1000) + "}\n<<: [" + strings.Repeat("*x,", 2700) + "]", "x= a= a="},
		"dense braces":     {"{" + fill("a,") + "}", "too many keys"},
		"dense UTF-16":     {asUTF16("{"+strings.Repeat("a,", 1_000_000)+"}", binary.LittleEndian), "too many keys"},
		"dense list":       {fill("-\n"), "too many keys"},
		"dense documents":  {fill("---\n"), "too many keys"},
		"dense comments":   {fill("a: #\n#\n"), "too many keys"},
		"many directives":  {directives.String() + "---\na: 1", "too many keys"},
		"long tags":        {"%TAG ! " + strings.Repeat("a", 100_000) + "\n---\n" + strings.Repeat("- !a\n", 100_000), "too many keys"},
		"commas in a text": {"a: 1\nb: |\n " + strings.Repeat("{,", 700_000), "a=1"},
		"long comment":     {"a: 1\n# " + strings.Repeat("[,", 700_000), "a=1"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := read(c.text)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !strings.Contains(got, c.want) || allocated > mostAllocated {
			t.Errorf("%s allocated %d MiB and gave %.100s", name, allocated>>20, got)
		}
	}
	if got := read("x: &x {" + keys.String() + "}\n" + strings.Repeat("---\n*x\n", 50)); !strings.Contains(got, "more than 400000 keys") {
		t.Errorf("many aliased documents gave %.100s", got)
	}
}
