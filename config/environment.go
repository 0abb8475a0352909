package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// readEnvironment applies the variables that override keys. Other names that
// begin with EXECUTORS_ are left alone: Kubernetes sets EXECUTORS_PORT for a
// service of that name.
func (r *reader) readEnvironment(environ []string) {
	r.layer++
	setBy := map[string]string{} // path to variable
	for _, pair := range slices.Sorted(slices.Values(environ)) {
		variable, text, _ := strings.Cut(pair, "=")
		v := value{text: trimLineBreaks(text), at: fault.Position{Variable: variable}}
		if v.isEmpty() {
			continue
		}
		to, err := r.placeOf(variable)
		switch {
		case err != nil:
			r.faults.Add(v.at, "", err.Error())
		case to.level == atTop:
		case setBy[to.path] != "":
			r.faults.Add(v.at, to.path, fmt.Sprintf("set twice, here and by %s; keep one", fault.Name(setBy[to.path])))
		default:
			setBy[to.path] = variable
			if err := r.assign(to, v); err != nil {
				r.faults.Add(v.at, to.path, err.Error())
			}
		}
	}
}

// placeOf returns the place that a variable sets, or the top if it is not ours.
func (r *reader) placeOf(variable string) (place, error) {
	rest, isOurs := strings.CutPrefix(strings.ToUpper(variable), "EXECUTORS_")
	if !isOurs {
		return place{}, nil
	}
	if key, found := strings.CutPrefix(rest, "DEFAULTS_"); found {
		if to, isKey := defaultsOwner.setting(key); isKey {
			return to, nil
		}
		return place{}, unknownKeyInVariable(defaultsOwner, key)
	}
	if nameAndKey, found := strings.CutPrefix(rest, "POOLS_"); found {
		return r.pools.placeOf(nameAndKey, "EXECUTORS_POOLS_", "EMAIL_MAX")
	}
	if nameAndKey, found := strings.CutPrefix(rest, "SCHEDULES_"); found {
		return r.schedules.placeOf(nameAndKey, "EXECUTORS_SCHEDULES_", "CLEANUP_CRON")
	}
	to, _ := owner{}.setting(rest)
	return to, nil
}

// placeOf tries each underscore as the end of the pool's or schedule's name,
// since both the name and the key may hold some. No key ends with another, so at
// most one split gives a key.
func (n *names) placeOf(nameAndKey, prefix, example string) (place, error) {
	err := fmt.Errorf("found %s after %s, want a declared %s and a key, as in %s", fault.Quote(nameAndKey), prefix, n.kind, example)
	for i, char := range nameAndKey {
		if char != '_' {
			continue
		}
		namePart, keyPart := nameAndKey[:i], nameAndKey[i+1:]
		name, isDeclared := n.byFolded[spelling.Fold(namePart)]
		o := owner{n.kind, name}
		switch to, isKey := o.setting(keyPart); {
		case isDeclared && isKey:
			return to, nil
		case isKey:
			err = fmt.Errorf("unknown %s: %s", n.kind, n.unknown(namePart))
		case isDeclared:
			err = unknownKeyInVariable(o, keyPart)
		}
	}
	return place{}, err
}

func unknownKeyInVariable(o owner, key string) error {
	return fmt.Errorf("unknown key %s; %s", fault.Quote(key), o.keys().Hint(key))
}
