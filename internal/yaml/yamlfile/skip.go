package yamlfile

import "strings"

// These methods move a scanner past text that holds no structure.

func (s *scanner) column() int { return s.pos - s.lineStart }

// peek returns the byte at an offset. The end of the text reads as a line break.
func (s *scanner) peek(offset int) byte {
	if s.pos+offset >= len(s.text) {
		return '\n'
	}
	return s.text[s.pos+offset]
}

func (s *scanner) blankAt(offset int) bool {
	c := s.peek(offset)
	return c == ' ' || c == '\t' || c == '\n'
}

func (s *scanner) atDocumentMarker() bool {
	rest := s.text[s.pos:]
	return s.column() == 0 && (strings.HasPrefix(rest, "---") || strings.HasPrefix(rest, "...")) && s.blankAt(3)
}

// advance moves one byte on, unless the text has ended.
func (s *scanner) advance() {
	if s.pos == len(s.text) {
		return
	}
	if s.pos++; s.text[s.pos-1] == '\n' {
		s.lineStart = s.pos
	}
}

func (s *scanner) skipSpace() {
	for s.pos < len(s.text) && s.blankAt(0) {
		s.advance()
	}
}

func (s *scanner) skipLine() {
	for s.peek(0) != '\n' {
		s.pos++
	}
}

// skipQuoted passes a quoted value. A doubled quote within single quotes looks
// like the start of a second value, which makes no difference to the count.
func (s *scanner) skipQuoted(quote byte) {
	for s.advance(); s.pos < len(s.text) && s.peek(0) != quote; s.advance() {
		if quote == '"' && s.peek(0) == '\\' {
			s.advance()
		}
	}
	s.advance()
}

// skipPlain passes a value without quotes, which may go on over several lines.
func (s *scanner) skipPlain() {
	inBlock := len(s.brackets) == 0
	for s.advance(); s.pos < len(s.text); {
		switch c := s.peek(0); {
		case c == ':' && s.blankAt(1), !inBlock && strings.IndexByte(",?[]{}", c) >= 0:
			return
		case !s.blankAt(0):
			s.pos++
		default:
			if s.skipSpace(); s.peek(0) == '#' || s.atDocumentMarker() || inBlock && s.column() <= s.indent() {
				return
			}
		}
	}
}

// skipBlockScalar passes a | or > and the lines below it. Their indentation is
// given by a digit after the sign, or else by the first of them.
func (s *scanner) skipBlockScalar() {
	indent := 0
	for s.pos++; !s.blankAt(0) && s.peek(0) != '#'; s.pos++ {
		if c := s.peek(0); '1' <= c && c <= '9' {
			indent = max(s.indent(), 0) + int(c-'0')
		}
	}
	if s.skipSpaceInLine(); s.peek(0) == '#' {
		s.nodes += nodesPerComment
	}
	least := max(s.indent()+1, 1)
	for s.skipLine(); s.pos < len(s.text); s.skipLine() {
		s.advance()
		for s.peek(0) == ' ' {
			s.pos++
		}
		if least = max(least, s.column()); s.peek(0) == '\n' {
			continue
		}
		if indent == 0 {
			indent = least
		}
		if s.column() < indent {
			return
		}
	}
}

func (s *scanner) skipSpaceInLine() {
	for s.peek(0) == ' ' || s.peek(0) == '\t' {
		s.pos++
	}
}
