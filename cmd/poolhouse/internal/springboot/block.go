package springboot

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// Boot's own blocks, which are also the names of the pools made from them.
const (
	executionBlock  = "execution"
	schedulingBlock = "scheduling"
)

// maxBlocks is as many pools as a configuration may have.
const maxBlocks = 10_000

// block is spring.task.execution or a sibling of it.
type block struct {
	name    string
	first   *property
	values  map[string]*property // the keys that can be carried over, by folded path
	others  []*property
	virtual bool // Boot runs the block's tasks on virtual threads
}

// isScheduler reports whether the block configures the threads of @Scheduled.
func (b *block) isScheduler() bool {
	return b.name == schedulingBlock || b.values[pathOf(schedulerPool[0].name)] != nil && strings.HasPrefix(spelling.Fold(b.name), "schedul")
}

// isPool tells an executor's block from other things kept under spring.task.
func (b *block) isPool() bool {
	return b.isScheduler() || strings.HasPrefix(spelling.Fold(b.name), executionBlock) || len(b.values) > 0
}

// collect lays the documents over each other, key by key.
func (im *importer) collect(applied *settings) (blocks []*block) {
	byName := map[string]*block{}
	find := func(name string, p *property) *block {
		folded := spelling.Fold(name)
		if folded == executionBlock || folded == schedulingBlock {
			name = folded
		}
		if byName[folded] == nil {
			byName[folded] = &block{name: name, first: p, values: map[string]*property{}}
			blocks = append(blocks, byName[folded])
		}
		return byName[folded]
	}
	for _, d := range applied.documents {
		for _, p := range d.properties {
			if name, _, found := p.inBlock(); found {
				find(name, p).add(p)
			}
			if len(blocks) > maxBlocks {
				im.fail(p, fmt.Errorf("there are more than %d blocks, which is the limit", maxBlocks))
				return nil
			}
		}
	}
	// Virtual threads change Boot's own blocks. Any other is read by the application's code.
	if enabled := applied.lookup(virtualPath); im.isTrue(applied, enabled) {
		find(executionBlock, enabled).virtual = true
		if scheduling := byName[schedulingBlock]; scheduling != nil {
			scheduling.virtual = true
		}
	}
	return slices.DeleteFunc(blocks, func(b *block) bool {
		if !b.isPool() {
			im.warn(b.first, "not carried over, because this block has none of the keys of spring.task.execution")
		}
		return !b.isPool()
	})
}

func (b *block) add(p *property) {
	switch key := p.blockKey(); {
	case knownKeys[key]:
		b.values[key] = p
	case yamlfile.IsEmpty(p.value):
	case !yamlfile.IsMapping(p.value) || !p.HasKeys():
		b.others = append(b.others, p)
	}
}

// whyUnused explains a key that was not carried over.
func (b *block) whyUnused(p *property) string {
	_, key, _ := p.inBlock()
	switch path := pathOf(key); {
	case within(path, "pool") && b.virtual:
		return "Spring Boot ignores it too, with virtual threads"
	case within(path, "simple") && !b.virtual:
		return "Spring Boot reads it only with virtual threads"
	case knownKeys[path]:
		return "Spring Boot does not read it here either"
	}
	hint := spelling.Suggest(key, knownNames)
	if ours, found := poolkey.Find(key[strings.LastIndexByte(key, '.')+1:]); found && hint == "" {
		hint = "Spring Boot does not read it either, but you can add " + ours.Name + " to the pool"
	}
	return hint
}
