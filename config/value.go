package config

import (
	"fmt"
	"os"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// value is the text given for a key, and its origin.
type value struct {
	text     string
	template string // the text before its placeholders were expanded, if it had any
	// unexpanded says why there is no text. It is a fault only if nothing
	// overrides the value, so that an overlay can stand in for a variable.
	unexpanded error
	broken     bool // there is no text, and that has been reported

	at     fault.Position
	path   string
	layer  int  // see reader.layer
	merged bool // it came through <<
}

func readValue(file *yamlfile.File, e entry) (value, error) {
	key := e.Place.key
	written, err := yamlfile.Text(e.Value, key.Want)
	if err != nil {
		return value{}, err
	}
	template, err := placeholder.Parse(written)
	if err != nil {
		return value{}, fmt.Errorf("found %s: %w", key.Show(written), err)
	}
	v := value{at: file.At(e.Value), merged: e.Merged()}
	if v.text, v.unexpanded = template.Expand(os.LookupEnv); v.text != written && !key.Secret {
		v.template = written
	}
	v.text = trimLineBreaks(v.text)
	return v, nil
}

// trimLineBreaks drops what a block scalar, a mounted secret or an env file
// with CRLF leaves at the end of a value.
func trimLineBreaks(text string) string { return strings.TrimRight(text, "\r\n") }

func (v value) hasText() bool { return strings.TrimSpace(v.text) != "" }

// isEmpty reports whether the value means "not set".
func (v value) isEmpty() bool { return !v.hasText() && v.unexpanded == nil && !v.broken }

// provenance names the placeholder that a value came from, since the file does
// not show the value itself.
func (v value) provenance() string {
	if v.template == "" {
		return ""
	}
	provenance := "it came from " + fault.Quote(v.template)
	if strings.Contains(v.template, ":-") {
		provenance += `, where a default follows ":" alone, not a shell's ":-"`
	}
	return provenance
}
