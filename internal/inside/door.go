// Package inside is the door through which poolhouse's own packages reach what
// users may not, and the types that pass through it:
//
//	inside.Of(pool).Activity() // the methods are in executor/inside.go
//	inside.Of(pools).Config()  // and in registry/inside.go
//
// The packages that own those types import this one, so it cannot name them. Each
// embeds a [Door] instead, and the compiler works out what is behind it.
package inside

// Door hides a T in a public struct. Embed it under an unexported name.
type Door[T any] struct{ behind T }

// NewDoor returns a door to behind.
func NewDoor[T any](behind T) Door[T] { return Door[T]{behind} }

func (d Door[T]) open() T { return d.behind }

// Of returns what is behind the owner's door. The method is unexported, so only a
// type that embeds a [Door] compiles here.
func Of[T any](owner interface{ open() T }) T { return owner.open() }
