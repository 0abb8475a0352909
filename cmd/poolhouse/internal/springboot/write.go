package springboot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

func (im *importer) write() string {
	var out strings.Builder
	out.WriteString("executors:\n")
	if slices.ContainsFunc(im.blocks, func(b *block) bool { return b.name == defaultBlock }) {
		out.WriteString("  default: " + defaultBlock + "\n")
	}
	out.WriteString("  pools:\n")
	for _, b := range im.blocks {
		im.checkName(b)
		fmt.Fprintf(&out, "    %s:\n", yamlfile.Quote(b.name))
		for _, line := range im.convertBlock(b) {
			fmt.Fprintf(&out, "      %s\n", line)
		}
		for _, p := range b.others {
			im.warn(p, notCarriedOver(p))
		}
	}
	return out.String()
}

func (im *importer) checkName(b *block) {
	named := config.Config{Pools: map[string]config.Pool{b.name: config.DefaultPool()}}
	if err := named.Validate(); err != nil {
		im.faults.Add(b.first.file.At(b.first.Key), "", err.Error())
	}
}

// convertBlock returns a pool's "key: value" lines.
func (im *importer) convertBlock(b *block) (lines []string) {
	var pool poolkey.Pool
	known := map[*poolkey.Key]bool{} // the value in pool is the one that will be used
	for _, m := range mappings {
		p, set := b.values[m.key]
		c := conversion{m, &pool, func(message string) { im.warn(p, message) }}
		switch {
		case set:
			scalar, literal, err := c.scalar(p)
			if err != nil {
				im.fail(p, err)
			}
			known[m.key] = literal
			lines = append(lines, m.key.Name+": "+scalar)
		case m.bootDefault != "":
			_, err := c.literal(m.bootDefault)
			known[m.key] = err == nil
			lines = append(lines, m.key.Name+": "+m.bootDefault+" # Spring Boot's default")
		}
	}
	for _, conflict := range poolkey.Conflicts(&pool) {
		if known[conflict.Key] && known[conflict.Other] {
			im.fail(b.blame(conflict), errors.New(conflict.Message+" (Spring Boot refuses this too)"))
		}
	}
	return lines
}

// blame returns a property behind a conflict. Boot's defaults agree with each
// other, so at least one of the two keys is set.
func (b *block) blame(conflict poolkey.Conflict) property {
	if p, set := b.values[conflict.Key]; set {
		return p
	}
	return b.values[conflict.Other]
}
