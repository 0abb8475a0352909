package poolkey

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-playground/validator/v10"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// Key is one setting of a pool.
type Key struct {
	// Name is how messages and the documentation spell the key.
	Name string
	// Aliases are its other names.
	Aliases []string
	// Want says in words which values are right.
	Want string

	parse  func(p *Pool, text string) error
	format func(p *Pool) string
	valid  func(p *Pool) bool
}

// kind is a type of value that keys can share.
type kind[T any] struct {
	// parse fails with a hint for the user, or with errNoHint.
	parse  func(text string) (T, error)
	format func(T) string
	// rule is a validator tag, and want is what the user reads instead.
	rule, want string
}

// errNoHint refuses a value about which there is no more to say than what is wanted.
var errNoHint = errors.New("")

var rules = sync.OnceValue(func() *validator.Validate { return validator.New() })

func define[T any](name string, field func(*Pool) *T, k kind[T], aliases ...string) *Key {
	return &Key{
		Name:    name,
		Aliases: aliases,
		Want:    k.want,
		parse: func(p *Pool, text string) (err error) {
			*field(p), err = k.parse(text)
			return err
		},
		format: func(p *Pool) string { return k.format(*field(p)) },
		valid:  func(p *Pool) bool { return rules().Var(*field(p), k.rule) == nil },
	}
}

// Format returns the key's value in p as YAML spells it.
func (k *Key) Format(p *Pool) string { return k.format(p) }

// Check reports whether the key's value in p is in range.
func (k *Key) Check(p *Pool) error {
	if k.valid(p) {
		return nil
	}
	return fmt.Errorf("found %s, want %s", k.format(p), k.Want)
}

// Spelling is a key under one of its names.
type Spelling struct {
	*Key
	// inSeconds is true if the name gives a bare number its unit.
	inSeconds bool
}

// Set reads text into the key's field of p. The error says what was found and
// what would be right.
func (s Spelling) Set(p *Pool, text string) error {
	value := text
	var err error
	if s.inSeconds {
		value, err = withSeconds(text)
	}
	if err == nil {
		err = s.parse(p, value)
	}
	if err == nil && !s.valid(p) {
		err = errNoHint
	}
	if err != nil {
		return errors.New(spelling.WithHint(fmt.Sprintf("found %s, want %s", fault.Quote(text), s.Want), err.Error()))
	}
	return nil
}

var spellings = func() map[string]Spelling {
	byFoldedName := map[string]Spelling{}
	for _, key := range All {
		byFoldedName[spelling.Fold(key.Name)] = Spelling{Key: key}
		for _, alias := range key.Aliases {
			byFoldedName[spelling.Fold(alias)] = Spelling{key, strings.HasSuffix(alias, "Seconds")}
		}
	}
	return byFoldedName
}()

// Find returns the key that name spells, whatever its case, '-' and '_'.
func Find(name string) (Spelling, bool) {
	s, found := spellings[spelling.Fold(name)]
	return s, found
}

// Hint says what to write instead of a name that is no key.
func Hint(unknown string) string {
	var names, aliases []string
	for _, key := range All {
		names = append(names, key.Name)
		aliases = append(aliases, key.Aliases...)
	}
	if suggestion := spelling.Suggest(unknown, append(aliases, names...)); suggestion != "" {
		return suggestion
	}
	if suggestion := spelling.Suggest(unknown, names); suggestion != "" {
		return suggestion
	}
	return "want " + spelling.OneOf(names)
}
