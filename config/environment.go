package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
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
			r.assign(to, v)
		}
	}
}

// placeOf returns the place that a variable sets, or the top if it is not ours.
func (r *reader) placeOf(variable string) (place, error) {
	variable = strings.ToUpper(variable)
	if variable == "EXECUTORS_DEFAULT" {
		return place{}.Descend(defaultPath), nil
	}
	if key, found := strings.CutPrefix(variable, "EXECUTORS_DEFAULTS_"); found {
		if to := (place{}).Descend(defaultsPath).child(key); !to.lost {
			return to, nil
		}
		return place{}, unknownKeyInVariable(key)
	}
	if poolAndKey, found := strings.CutPrefix(variable, "EXECUTORS_POOLS_"); found {
		return r.placeInPool(poolAndKey)
	}
	return place{}, nil
}

// placeInPool tries each underscore as the end of the pool's name, since both
// the name and the key may hold some. No key ends with another, so at most one
// split gives a key.
func (r *reader) placeInPool(poolAndKey string) (place, error) {
	var err error
	for i, char := range poolAndKey {
		if char != '_' {
			continue
		}
		poolPart, keyPart := poolAndKey[:i], poolAndKey[i+1:]
		pool, isPool := r.names[spelling.Fold(poolPart)]
		switch _, isKey := poolkey.Find(keyPart); {
		case isPool && isKey:
			return place{}.Descend(poolsPath).child(pool).child(keyPart), nil
		case isKey:
			err = fmt.Errorf("unknown pool: %s", r.names.unknown(poolPart))
		case isPool:
			err = unknownKeyInVariable(keyPart)
		}
	}
	if err == nil {
		err = fmt.Errorf("found %s after EXECUTORS_POOLS_, want a declared pool and a key, as in EMAIL_MAX", fault.Quote(poolAndKey))
	}
	return place{}, err
}

func unknownKeyInVariable(key string) error {
	return fmt.Errorf("unknown key %s; %s", fault.Quote(key), poolkey.Hint(key))
}
