// Package interop tests poolhouse beside other libraries. It is a module of its own, so
// that they stay out of users' go.mod.
package interop
