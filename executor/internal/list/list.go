// Package list is a doubly linked list whose links live inside the elements,
// so that adding one allocates nothing and removing one needs no search.
package list

// Link holds an element's place in one list. The zero value is in none.
type Link[T any] struct {
	prev, next *Link[T]
	element    *T
}

// Listed reports whether the link is in a list.
func (l *Link[T]) Listed() bool { return l.element != nil }

// Next returns the following element, or nil at the end.
func (l *Link[T]) Next() *T { return l.next.get() }

// Previous returns the element before, or nil at the front.
func (l *Link[T]) Previous() *T { return l.prev.get() }

func (l *Link[T]) get() *T {
	if l == nil {
		return nil
	}
	return l.element
}

// List is a list of T. The zero value is empty.
type List[T any] struct {
	front, back *Link[T]
	length      int
}

// Len returns the number of elements.
func (s *List[T]) Len() int { return s.length }

// Front returns the first element, or nil.
func (s *List[T]) Front() *T { return s.front.get() }

// Back returns the last element, or nil.
func (s *List[T]) Back() *T { return s.back.get() }

// PushBack appends element by way of its unlisted link.
func (s *List[T]) PushBack(link *Link[T], element *T) {
	*link = Link[T]{prev: s.back, element: element}
	if s.back == nil {
		s.front = link
	} else {
		s.back.next = link
	}
	s.back = link
	s.length++
}

// Remove takes out a link that is in this list.
func (s *List[T]) Remove(link *Link[T]) {
	if link.prev == nil {
		s.front = link.next
	} else {
		link.prev.next = link.next
	}
	if link.next == nil {
		s.back = link.prev
	} else {
		link.next.prev = link.prev
	}
	*link = Link[T]{}
	s.length--
}

// All yields the elements from the front. The loop may remove the current one.
func (s *List[T]) All(yield func(*T) bool) {
	for link := s.front; link != nil; {
		next := link.next
		if !yield(link.element) {
			return
		}
		link = next
	}
}
