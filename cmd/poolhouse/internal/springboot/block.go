package springboot

import (
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// defaultBlock is Boot's own block, and the name of the pool made from it.
const defaultBlock = "execution"

// block is spring.task.execution or a sibling of it.
type block struct {
	name   string
	first  property
	values map[*poolkey.Key]property
	others []property // keys that we have no counterpart for
}

// isScheduler reports whether a block configures @Scheduled, which is no pool of tasks.
func isScheduler(name string) bool { return strings.HasPrefix(spelling.Fold(name), "schedul") }

// isPool tells an executor's block from other things kept under spring.task.
func (b *block) isPool() bool {
	return strings.HasPrefix(spelling.Fold(b.name), defaultBlock) || len(b.values) > 0
}

// collect lays the documents over each other, key by key.
func (im *importer) collect(documents []document) {
	byName := map[string]*block{}
	for _, p := range slices.Concat(documents...) {
		name, key, found := p.Place.inBlock()
		if !found || isScheduler(name) {
			continue
		}
		folded := spelling.Fold(name)
		if byName[folded] == nil {
			if folded == defaultBlock {
				name = defaultBlock
			}
			byName[folded] = &block{name: name, first: p, values: map[*poolkey.Key]property{}}
			im.blocks = append(im.blocks, byName[folded])
		}
		byName[folded].add(key, p)
	}
	im.blocks = slices.DeleteFunc(im.blocks, func(b *block) bool { return !b.isPool() })
}

func (b *block) add(key string, p property) {
	switch m := findMapping(key); {
	case yamlfile.IsEmpty(p.Value):
	case m != nil:
		b.values[m.key] = p
	case !yamlfile.IsMapping(p.Value) || !p.Place.HasKeys():
		b.others = append(b.others, p)
	}
}

func notCarriedOver(p property) string {
	_, key, _ := p.Place.inBlock()
	names := make([]string, len(mappings))
	for i, m := range mappings {
		names[i] = m.name
	}
	hint := spelling.Suggest(key, names)
	if ours, found := poolkey.Find(p.Place[len(p.Place)-1]); found && hint == "" {
		hint = "Spring Boot does not read it either, but you can add " + ours.Name + " to the pool"
	}
	return spelling.WithHint("not carried over", hint)
}
