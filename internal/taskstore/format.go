package taskstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// formatVersion is the version of the tables and of each task's envelope. What an
// earlier version stored must stay readable: docs/durable.md describes the format.
const formatVersion = 1

// The prefixes that keep a task and a schedule of one name apart.
const (
	taskPrefix     = "task:"
	schedulePrefix = "schedule:"
)

// Route is where a task is filed in River's table. A replica fetches by route.
type Route struct {
	Queue string `json:"queue"`
	Kind  string `json:"kind"`
}

// QueueOf returns the River queue that holds a pool's tasks.
func QueueOf(pool string) string { return shorten(pool) }

// TaskRoute returns the route of a task.
func TaskRoute(pool, name string) Route { return Route{QueueOf(pool), taskPrefix + shorten(name)} }

// FiringRoute returns the route of a schedule's firings.
func FiringRoute(pool, schedule string) Route {
	return Route{QueueOf(pool), schedulePrefix + shorten(schedule)}
}

// Name returns the name of the route's task or schedule, shortened if it is long.
func (r Route) Name() string {
	_, name, _ := strings.Cut(r.Kind, ":")
	return name
}

// shorten fits a name into River's columns, which hold 127 characters.
func shorten(name string) string {
	const longest, kept = 100, 64
	if utf8.RuneCountInString(name) <= longest {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.*s~%x", kept, name, sum[:20])
}

// uniqueKey is equal for two tasks only if all the parts are.
func uniqueKey(parts ...string) []byte {
	sum := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return sum.Sum(nil)
}

// Envelope is what River's args column holds.
type Envelope struct {
	Version int    `json:"v"`
	Pool    string `json:"pool"`
	Name    string `json:"name"`
	// Args is JSON, kept as text. As JSON, PostgreSQL would refuse a \u0000 in it,
	// and would reorder its keys and respell its numbers.
	Args  string            `json:"args"`
	Trace map[string]string `json:"trace,omitempty"`
}

// Marshal is json.Marshal without the escaping of HTML, which would make a mail's
// body several times larger.
func Marshal[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

func openEnvelope(stored []byte) (Envelope, error) {
	var envelope Envelope
	if err := json.Unmarshal(stored, &envelope); err != nil {
		return Envelope{}, fmt.Errorf("the stored task cannot be read: %w", err)
	}
	if envelope.Version < 1 || envelope.Version > formatVersion {
		return Envelope{}, fmt.Errorf("the task is stored in format %d, and this release reads 1 to %d", envelope.Version, formatVersion)
	}
	return envelope, nil
}

// notes is what poolhouse keeps in River's metadata column.
type notes struct {
	// Crashes counts the replicas that died while they held the task.
	Crashes int `json:"crashes,omitempty"`
	// Alone is the token of the claim under which the task last started alone.
	Alone string `json:"alone,omitempty"`
}
