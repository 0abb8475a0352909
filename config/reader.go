package config

import (
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// reader lays documents and the environment over each other, and keeps where
// each value came from until the whole can be checked.
type reader struct {
	files  []string
	faults fault.List
	// incomplete is true if some input was not read. Checks across keys would
	// then only mislead.
	incomplete bool
	layer      int // counts documents, then the environment

	defaultPool value
	defaults    section
	pools       map[string]section
	names       poolNames
	noPoolsHint string
}

// section holds what is set for one pool, or under defaults.
type section map[*poolkey.Key]setting

// setting is a value for a key.
type setting struct {
	value
	key   poolkey.Spelling
	valid bool
}

type entry = yamlfile.Entry[place]

func newReader(files []string) *reader {
	return &reader{files: files, defaults: section{}, pools: map[string]section{}, names: poolNames{}}
}

func (r *reader) readFile(name string, data []byte) {
	file := yamlfile.Parse(name, data, &r.faults)
	var topLevel []entry
	hasExecutors := false
	for _, document := range file.Documents {
		r.layer++
		for _, e := range yamlfile.Walk(file, document, place{}) {
			switch {
			case file.Failed():
			case e.Place.level == atTop:
				topLevel = append(topLevel, e)
			default:
				hasExecutors = true
				r.readEntry(file, e)
			}
		}
	}
	r.checkTopLevel(file, topLevel, hasExecutors)
	r.incomplete = r.incomplete || file.Failed()
}

func (r *reader) readEntry(file *yamlfile.File, e entry) {
	if e.Place.inPool {
		r.declare(file, e)
	}
	switch {
	case e.Place.lost:
		file.Report(e.Key, e.Place.path, unknownKey(e))
	case !e.Place.HasKeys():
		if v, err := readValue(file, e); err != nil {
			file.Report(e.Value, e.Place.path, err.Error())
			r.assign(e.Place, value{broken: true})
		} else {
			r.assign(e.Place, v)
		}
	case !yamlfile.IsMapping(e.Value) && !yamlfile.IsEmpty(e.Value):
		file.Report(e.Value, e.Place.path, notAMapping(e))
	}
}

// declare notes the pool that an entry is in, the first time it is seen.
func (r *reader) declare(file *yamlfile.File, e entry) {
	name := e.Place.pool
	if _, declared := r.pools[name]; declared {
		return
	}
	if len(r.pools) == maxPools {
		file.Fail(file.At(e.Key), errTooManyPools.Error())
	}
	r.pools[name] = section{}
	if err := r.names.add(name); err != nil {
		file.Report(e.Key, joinPath(poolsPath, name), err.Error())
	}
}

// assign gives a place its value, over any earlier one.
func (r *reader) assign(to place, v value) {
	v.path, v.layer = to.path, r.layer
	switch {
	case v.isEmpty():
	case to.level == atDefault:
		r.defaultPool = v
	case to.inPool:
		r.pools[to.pool][to.key.Key] = r.checked(to.key, v)
	default:
		r.defaults[to.key.Key] = r.checked(to.key, v)
	}
}

// checked reports a wrong value at once, so that overriding it does not hide it.
func (r *reader) checked(key poolkey.Spelling, v value) setting {
	if !v.hasText() {
		return setting{v, key, false}
	}
	err := key.Set(new(poolkey.Pool), v.text)
	if err != nil {
		r.faults.Add(v.at, v.path, spelling.WithHint(err.Error(), v.provenance()))
	}
	return setting{v, key, err == nil}
}
