package springboot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

func (im *importer) write(blocks []*block, applied *settings) string {
	var out strings.Builder
	out.WriteString("executors:\n")
	if slices.ContainsFunc(blocks, func(b *block) bool { return b.name == executionBlock }) {
		out.WriteString("  default: " + executionBlock + "\n")
	}
	out.WriteString("  pools:\n")
	for _, b := range blocks {
		w := poolWriter{
			importer: im, block: b, settings: applied, out: &out,
			used: map[*property]bool{}, origins: map[*poolkey.Key]*property{}, known: map[*poolkey.Key]certainty{},
		}
		fmt.Fprintf(&out, "    %s:\n", yamlfile.Quote(b.name))
		w.writeSettings()
		w.checkName()
		w.checkConflicts()
		w.warnOfUnused()
	}
	return out.String()
}

// certainty is how much the import knows of the value that a key will have.
type certainty int

const (
	unknown        certainty = iota
	unlessVariable           // it is a placeholder's default
	certain
)

// poolWriter writes the pool for one block.
type poolWriter struct {
	*importer
	*block
	settings *settings
	out      *strings.Builder

	used    map[*property]bool
	pool    poolkey.Pool
	origins map[*poolkey.Key]*property // nil where Boot's default was written
	known   map[*poolkey.Key]certainty
}

// take returns the block's property of a name, or nil, and marks it as used.
func (w *poolWriter) take(name string) *property {
	p := w.values[pathOf(name)]
	w.used[p] = true
	return p
}

func (w *poolWriter) carry(mappings ...mapping) {
	for _, m := range mappings {
		w.convert(m, w.take(m.name))
	}
}

func (w *poolWriter) writeLine(key *poolkey.Key, value, comment string) {
	if comment != "" {
		comment = " # " + comment
	}
	fmt.Fprintf(w.out, "      %s: %s%s\n", key.Name, value, comment)
}

// convert writes the line for a property. For nil it writes Boot's default.
func (w *poolWriter) convert(m mapping, p *property) {
	c := conversion{m, &w.pool, func(message string) { w.warn(p, message) }}
	if p == nil || yamlfile.IsEmpty(p.value) {
		if p != nil {
			w.warn(p, "the value is empty, so Spring Boot's default is written, whatever a lower file or document says")
		}
		if _, err := c.literal(m.bootDefault); err == nil {
			w.known[m.key] = certain
		}
		w.writeLine(m.key, m.bootDefault, "Spring Boot's default")
		return
	}
	w.origins[m.key] = p
	r := resolver{importer: w.importer, settings: w.settings, subject: p}
	template := r.resolve(p.value, m.key.Want)
	if r.failed {
		return
	}
	w.warnOfProperties(p, r.unknown)
	template, err := c.convert(template)
	if err == nil {
		err = w.writeTemplate(m, template)
	}
	if err != nil {
		w.fail(p, err)
	}
}

func (w *poolWriter) writeTemplate(m mapping, template placeholder.Template) error {
	_, literal := template.Text()
	if _, complete := withoutVariables(template); literal {
		w.known[m.key] = certain
	} else if complete {
		w.known[m.key] = unlessVariable
	}
	if literal && m.key != poolkey.ThreadNamePrefix {
		w.writeLine(m.key, m.key.Format(&w.pool), "")
		return nil
	}
	text := withVariables(template).String()
	if _, err := yamlfile.Text(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}, ""); err != nil {
		return fmt.Errorf("with its placeholders filled in: %w", err)
	}
	comment := ""
	if m.key == poolkey.QueueCapacity || m.name == concurrencyLimit.name {
		comment = "the variable cannot be negative, as it could in Spring Boot"
	}
	w.writeLine(m.key, yamlfile.Quote(text), comment)
	return nil
}

// warnOfProperties points out the placeholders that look like properties but
// are not in the files. Boot may have had them from a source that we cannot see.
func (w *poolWriter) warnOfProperties(p *property, unknown []string) {
	for _, name := range unknown {
		if !strings.ContainsAny(name, ".-[") {
			continue
		}
		names := variables(name)
		for i := range names {
			names[i] = fault.Quote(placeholder.Variable(names[i]))
		}
		w.warn(p, fmt.Sprintf("the files have no property %s, so it is read only from the environment variable %s", fault.Quote(name), spelling.OneOf(names)))
	}
}

func (w *poolWriter) checkName() {
	named := config.Config{Pools: map[string]config.Pool{w.name: config.DefaultPool()}}
	if err := named.Validate(); err != nil {
		w.faults.Add(w.first.at(w.first.key), "", err.Error())
	}
}

func (w *poolWriter) checkConflicts() {
	for _, conflict := range poolkey.Conflicts(&w.pool) {
		// Boot's defaults agree with each other, so one of the two keys is set.
		blamed := w.origins[conflict.Key]
		if blamed == nil {
			blamed = w.origins[conflict.Other]
		}
		switch min(w.known[conflict.Key], w.known[conflict.Other]) {
		case certain:
			w.fail(blamed, errors.New(conflict.Message+" (Spring Boot refuses this too)"))
		case unlessVariable:
			w.warn(blamed, "unless a variable is set, "+conflict.Message)
		}
	}
}

func (w *poolWriter) warnOfUnused() {
	unused := w.others
	for _, name := range knownNames {
		if p := w.values[pathOf(name)]; p != nil && !w.used[p] {
			unused = append(unused, p)
		}
	}
	for i, p := range unused {
		if len(w.warnings.Faults) >= maxMessages {
			w.omitted += len(unused) - i // finding a hint for each would take long
			return
		}
		w.warn(p, spelling.WithHint("not carried over", w.whyUnused(p)))
	}
}
