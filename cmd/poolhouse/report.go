package main

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/internal/describe"
	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

// report is what check --json prints. No member is ever null or left out.
type report struct {
	OK            bool              `json:"ok"`
	Default       string            `json:"default"`
	Settings      object            `json:"settings"`
	Pools         map[string]object `json:"pools"`
	Schedules     map[string]object `json:"schedules"`
	Warnings      []warning         `json:"warnings"`
	Faults        []fault.Fault     `json:"faults"`
	OmittedFaults int               `json:"omittedFaults"`
}

type warning struct {
	Pool    string `json:"pool"`
	Message string `json:"message"`
}

// object is a JSON object. Its members are scalars, objects and lists of times.
type object map[string]any

// newObject nests dotted keys under their first part.
func newObject(settings []describe.Setting) object {
	members := object{}
	for _, setting := range settings {
		parent, child, isNested := strings.Cut(setting.Key, ".")
		if !isNested {
			members[setting.Key] = scalar(setting.Value)
		} else if nested, exists := members[parent].(object); exists {
			nested[child] = scalar(setting.Value)
		} else {
			members[parent] = object{child: scalar(setting.Value)}
		}
	}
	return members
}

// scalar gives a value the type that it has in YAML: a number, a boolean or a
// string. The value is as package describe spells it, so it needs no YAML parser.
func scalar(value string) any {
	if text, err := strconv.Unquote(value); err == nil {
		return text
	}
	if json.Valid([]byte(value)) {
		return json.RawMessage(value)
	}
	return value
}

// printReport prints the outcome of [check].
func printReport(w io.Writer, cfg *config.Config, warnings []describe.Warning, loadErr error) error {
	r := report{
		Settings: object{}, Pools: map[string]object{}, Schedules: map[string]object{},
		Warnings: []warning{}, Faults: []fault.Fault{},
	}
	if faults, hasFaults := errors.AsType[*fault.List](loadErr); hasFaults {
		r.Faults, r.OmittedFaults = faults.Shown()
	} else if loadErr != nil {
		return loadErr
	} else {
		r.describe(cfg, warnings)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil || r.OK {
		return err
	}
	return errReported
}

func (r *report) describe(cfg *config.Config, warnings []describe.Warning) {
	r.OK, r.Default = true, cfg.Default
	r.Settings = newObject(describe.ServiceSettings(cfg))
	for name, pool := range cfg.Pools {
		tasks := object{}
		for _, task := range describe.Tasks(pool) {
			tasks[task] = newObject(describe.TaskSettings(pool, task))
		}
		r.Pools[name] = newObject(describe.Settings(pool))
		r.Pools[name]["tasks"] = tasks
	}
	for name, schedule := range cfg.Schedules {
		r.Schedules[name] = newObject(describe.ScheduleSettings(schedule))
		r.Schedules[name]["next"] = nextFirings(schedule)
	}
	for _, w := range warnings {
		r.Warnings = append(r.Warnings, warning(w))
	}
}
