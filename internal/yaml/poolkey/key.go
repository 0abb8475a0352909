package poolkey

import (
	"errors"
	"fmt"
	"sync"

	"github.com/go-playground/validator/v10"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// Target holds the fields that keys set: a *[Pool], a *[Task], a *[Schedule] or a *[Service].
// Each key works on one of these types, and panics on another.
type Target interface{ isTarget() }

// Key is one setting.
type Key struct {
	// Name is how messages and the documentation spell the key.
	Name string
	// Aliases are its other names.
	Aliases []string
	// Want says in words which values are right.
	Want string
	// Secret is true if a value may hold a password.
	Secret bool

	newTarget func() Target
	parse     func(t Target, text string) error
	format    func(t Target) string
	check     func(t Target) error
	copy      func(to, from Target)
}

// kind is a type of value that keys can share.
type kind[T any] struct {
	// parse fails with a hint for the user, or with errNoHint.
	parse  func(text string) (T, error)
	format func(T) string
	// rule is a validator tag, and want is what the user reads instead.
	rule, want string
	// check, if set, stands in for a rule that no tag can state. It fails as parse does.
	check  func(T) error
	secret bool
}

// errNoHint refuses a value when the key's Want says all there is to say.
var errNoHint = errors.New("")

var rules = sync.OnceValue(func() *validator.Validate { return validator.New() })

func (k kind[T]) validate(value T) error {
	switch {
	case k.check != nil:
		return k.check(value)
	case k.rule != "" && rules().Var(value, k.rule) != nil:
		return errNoHint
	default:
		return nil
	}
}

// pointerTo is *S, for an S whose fields keys set.
type pointerTo[S any] interface {
	*S
	Target
}

// define declares a key that is held in one field.
func define[S, T any, P pointerTo[S]](name string, field func(P) *T, k kind[T], aliases ...string) *Key {
	return defineWith(name, func(p P) T { return *field(p) }, func(p P, value T) { *field(p) = value }, k, aliases...)
}

// defineWith declares a key that is read and written through functions.
func defineWith[S, T any, P pointerTo[S]](name string, get func(P) T, set func(P, T), k kind[T], aliases ...string) *Key {
	return &Key{
		Name:      name,
		Aliases:   aliases,
		Want:      k.want,
		Secret:    k.secret,
		newTarget: func() Target { return P(new(S)) },
		parse: func(t Target, text string) error {
			value, err := k.parse(text)
			set(t.(P), value)
			return err
		},
		format: func(t Target) string { return k.format(get(t.(P))) },
		check:  func(t Target) error { return k.validate(get(t.(P))) },
		copy:   func(to, from Target) { set(to.(P), get(from.(P))) },
	}
}

// Format returns the key's value in t as YAML spells it, without any password.
func (k *Key) Format(t Target) string { return k.format(t) }

// Copy gives the key in to the value that it has in from.
func (k *Key) Copy(to, from Target) { k.copy(to, from) }

// Check reports whether the key's value in t is in range.
func (k *Key) Check(t Target) error {
	switch err := k.check(t); {
	case err == nil:
		return nil
	case k.Secret:
		return k.refuse(hidden, err)
	default:
		return k.refuse(k.format(t), err)
	}
}

// hidden stands for a secret that is malformed, where no rule can tell which part is the password.
const hidden = "a value that is not shown, as it may hold a password"

// Show returns text that was given for the key, as a message may show it.
func (k *Key) Show(text string) string {
	if k.Secret {
		return hidden
	}
	return fault.Quote(text)
}

func (k *Key) refuse(found string, hint error) error {
	return errors.New(spelling.WithHint(fmt.Sprintf("found %s, want %s", found, k.Want), hint.Error()))
}

// Spelling is a key under one of its names.
type Spelling struct {
	*Key
	// inSeconds is true if the name gives a bare number its unit.
	inSeconds bool
}

// Set reads text into the key's field of t. The error says what was found and
// what would be right.
func (s Spelling) Set(t Target, text string) error {
	err := s.read(t, text)
	if err == nil {
		err = s.check(t)
	}
	if err != nil {
		return s.refuse(s.Show(text), err)
	}
	return nil
}

// SetTried is [Spelling.Set] for text that [Spelling.Try] has accepted. It does not
// check the value again, which takes long for a cron expression.
func (s Spelling) SetTried(t Target, text string) { _ = s.read(t, text) }

func (s Spelling) read(t Target, text string) (err error) {
	if s.inSeconds {
		if text, err = withSeconds(text); err != nil {
			return err
		}
	}
	return s.parse(t, text)
}

// Try returns the error that [Spelling.Set] would.
func (s Spelling) Try(text string) error { return s.Set(s.newTarget(), text) }
