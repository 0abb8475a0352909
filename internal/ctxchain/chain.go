// Package ctxchain looks inside a chain of contexts, so that a task can keep its
// submitter's values without keeping two kinds of context: one that a server will
// recycle for another request, and an earlier task's, which would add up hop by hop.
//
// A context does not tell its parent or its keys, so this package reads the fields of
// contexts. It never writes to one.
package ctxchain

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// Task is implemented by a task's context.
type Task interface {
	// SubmitterValues returns the context that its values come from, or nil.
	SubmitterValues() context.Context
}

// Base is what a chain of contexts stands on.
type Base int

const (
	// Ordinary is any chain that is safe to keep.
	Ordinary Base = iota
	// OnTask is a chain on a [Task].
	OnTask
	// Recycled is a chain on a server's context.
	Recycled
)

// BaseOf costs about a nanosecond for each of package context's own wrappers, and a
// few for any other that has just one parent.
func BaseOf(ctx context.Context) Base {
	for foreign := 0; ; {
		switch w := wordsOf(ctx); w.table {
		case valueTable, cancelTable, deadlineTable, withoutCancelTable:
			ctx = *(*context.Context)(w.data)
		case backgroundTable, nil:
			return Ordinary
		default:
			switch s := shapeOf(ctx); {
			case len(s.parents) == 0 && !s.hidesParents:
				return s.base
			case len(s.parents) == 1 && !s.hidesParents && s.parents[0].typ == contextType && w.data != nil && foreign < mostForeign:
				ctx, foreign = *(*context.Context)(unsafe.Add(w.data, s.parents[0].offset)), foreign+1
			default:
				return walkToBase(ctx)
			}
		}
	}
}

func walkToBase(ctx context.Context) (base Base) {
	new(walker).walk(ctx, func(_ context.Context, s *shape) { base = max(base, s.base) })
	return base
}

// words is a context.Context as the runtime stores it.
type words struct{ table, data unsafe.Pointer }

func wordsOf(ctx context.Context) words { return *(*words)(unsafe.Pointer(&ctx)) }

var (
	backgroundTable    = wordsOf(context.Background()).table
	valueTable         = tableOf(context.WithValue(context.Background(), Ordinary, nil), func() {})
	cancelTable        = tableOf(context.WithCancel(context.Background()))
	deadlineTable      = tableOf(context.WithTimeout(context.Background(), 0))
	withoutCancelTable = tableOf(context.WithoutCancel(context.Background()), func() {})
)

// tableOf identifies a type of wrapper that starts with its parent. If another version of
// Go lays it out differently, the result matches nothing, and the walker takes over.
func tableOf(wrapper context.Context, cancel context.CancelFunc) unsafe.Pointer {
	cancel()
	if !slices.Equal(shapeOf(wrapper).parents, []field{{0, contextType}}) {
		return unsafe.Pointer(new(byte))
	}
	return wordsOf(wrapper).table
}

// walker visits a context and its ancestors, down to their bases.
type walker struct{ foreign int }

// mostForeign ends a walk among contexts that point at each other.
const mostForeign = 64

func (w *walker) walk(ctx context.Context, visit func(context.Context, *shape)) {
	s := shapeOf(ctx)
	visit(ctx, s)
	if !s.standard {
		if w.foreign++; w.foreign > mostForeign {
			return
		}
	}
	for _, f := range s.parents {
		if parent, ok := s.read(ctx, f).(context.Context); ok {
			w.walk(parent, visit)
		}
	}
	if s.hidesParents && wordsOf(ctx).data != nil {
		if gin, ok := ctx.Value(ginKey).(context.Context); ok {
			w.walk(gin, visit)
		}
	}
}

// shape is what a type of context holds.
type shape struct {
	base     Base
	standard bool // it is package context's, so it adds no value but the one under key
	key      field
	parents  []field
	// hidesParents is true if it has contexts besides those, in fields that are not safe to read.
	hidesParents bool
	inline       bool // it is a struct of one pointer, which an interface holds in place of an address
}

type field struct {
	offset uintptr
	typ    reflect.Type
}

var (
	shapes      sync.Map // by reflect.Type
	contextType = reflect.TypeFor[context.Context]()
)

// recycledTypes has the contexts that servers reuse. Those that wrap one, as Fiber's does, need no entry.
var recycledTypes = map[string]string{
	"github.com/gin-gonic/gin":    "Context",
	"github.com/valyala/fasthttp": "RequestCtx",
}

// ginKey is the key under which a gin.Context gives itself.
const ginKey = "_gin-gonic/gin/contextkey"

func isRecycled(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Elem().Name() != "" && recycledTypes[t.Elem().PkgPath()] == t.Elem().Name()
}

func shapeOf(ctx context.Context) *shape {
	t := reflect.TypeOf(ctx)
	known, found := shapes.Load(t)
	if !found {
		known, _ = shapes.LoadOrStore(t, newShape(t))
	}
	return known.(*shape)
}

func newShape(t reflect.Type) *shape {
	body := t
	if t.Kind() == reflect.Pointer {
		body = t.Elem()
	}
	s := &shape{standard: body.PkgPath() == "context", inline: body == t && t.Size() == unsafe.Sizeof(t.Size())}
	switch {
	case body.Kind() != reflect.Struct, body == reflect.TypeFor[values](), body == reflect.TypeFor[detached]():
	case isRecycled(t):
		s.base = Recycled
	case t.Implements(reflect.TypeFor[Task]()):
		s.base = OnTask
	default:
		s.chooseParents(body, t != body)
		if key, found := body.FieldByName("key"); found && s.standard {
			s.key = field{key.Offset, key.Type}
		}
	}
	return s
}

// chooseParents leaves out the fields that another goroutine may be changing. Behind a
// pointer, those are the named ones beside a lock or beside an embedded context.
func (s *shape) chooseParents(body reflect.Type, mutable bool) {
	embedded, named, locked := contextsIn(body, 0)
	switch server := slices.IndexFunc(named, func(f field) bool { return isRecycled(f.typ) }); {
	case mutable && (locked || len(embedded) > 0):
		s.parents, s.hidesParents = embedded, len(named) > 0
	case server >= 0: // the others add nothing, and in Fiber lead back here
		s.parents = slices.Concat(embedded, named[server:server+1])
	default:
		s.parents = slices.Concat(embedded, named)
	}
}

func contextsIn(body reflect.Type, offset uintptr) (embedded, named []field, locked bool) {
	locker := reflect.TypeFor[sync.Locker]()
	for f := range body.Fields() {
		locked = locked || f.Type.Implements(locker) || reflect.PointerTo(f.Type).Implements(locker)
		switch kind := f.Type.Kind(); {
		case kind == reflect.Struct && f.Anonymous:
			e, n, l := contextsIn(f.Type, offset+f.Offset)
			embedded, named, locked = append(embedded, e...), append(named, n...), locked || l
		case kind != reflect.Interface && kind != reflect.Pointer, !f.Type.Implements(contextType):
		case f.Anonymous:
			embedded = append(embedded, field{offset + f.Offset, f.Type})
		default:
			named = append(named, field{offset + f.Offset, f.Type})
		}
	}
	return embedded, named, locked
}

// read returns a field of ctx, or nil if that or ctx is a nil pointer.
func (s *shape) read(ctx context.Context, f field) any {
	data := wordsOf(ctx).data
	if s.inline {
		data = unsafe.Pointer(new(data))
	}
	if data == nil {
		return nil
	}
	if value := reflect.NewAt(f.typ, unsafe.Add(data, f.offset)).Elem(); !value.IsNil() {
		return value.Interface()
	}
	return nil
}
