package yamlfile

import "strings"

const (
	// maxNodes is the largest measure of a file that is given to yaml.v3.
	// Dense text such as {a,a,a} has a node in every byte, and 4 MiB of it
	// would take yaml.v3 several seconds and most of a gigabyte.
	maxNodes = 1_250_000

	// These state yaml.v3's other costs in nodes.
	nodesPerComment  = 3
	nodesPerDocument = 10
	stepsPerNode     = 100 // a step copies a byte, or looks at a comment again
)

var lineBreaks = strings.NewReplacer("\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

// measure returns the work that parsing would take, as a number of nodes, and
// allocates none of them. yaml.v3 has no such limit of its own, and cannot be
// asked how far it has come.
//
// Every node fills a place that punctuation opens: a ':' opens two and a '-'
// opens one. So measure counts punctuation, and follows YAML's rules just far
// enough to skip what is inside values and comments. Text that is not valid
// YAML gives some number, and yaml.v3 reports the mistake.
func measure(text []byte) int {
	s := scanner{text: lineBreaks.Replace(string(text)), nodes: 1, keyStart: -1}
	for s.skipSpace(); s.pos < len(s.text) && s.total() <= maxNodes; s.skipSpace() {
		if s.peek(0) == '#' {
			s.comment()
		} else {
			s.token()
		}
	}
	s.closeBlocks(-1)
	return s.total()
}

// scanner moves through a text whose only line break is '\n'.
type scanner struct {
	text           string
	pos, lineStart int
	nodes, steps   int

	brackets []byte // the open [ and {
	indents  []int  // the columns of the open blocks
	keyStart int    // where the text that a ':' would make a key began, or -1

	directiveBytes int // the size of the % lines, which every tag searches and copies
	comments       int // the groups of comment lines since the last token
	commentColumn  int
}

func (s *scanner) total() int { return s.nodes + s.steps/stepsPerNode }

func (s *scanner) token() {
	inBlock := len(s.brackets) == 0
	if inBlock {
		s.closeBlocks(s.column())
	}
	s.comments = 0
	switch c := s.peek(0); {
	case c == '%' && s.column() == 0:
		s.skipLine()
		s.directiveBytes += s.column()
		s.steps += s.directiveBytes
	case s.atDocumentMarker():
		s.closeBlocks(-1)
		s.nodes += nodesPerDocument
		s.pos += len("---")
	case c == '-' && s.blankAt(1), (c == '?' || c == ':') && (!inBlock || s.blankAt(1)):
		s.indicator(c)
	case c == ',':
		s.openItem()
	case c == ']' || c == '}':
		s.brackets = s.brackets[:max(len(s.brackets)-1, 0)]
		s.pos++
	default:
		if inBlock && s.keyStart < s.lineStart {
			s.keyStart = s.pos
		}
		s.content(c)
	}
}

// indicator counts the '-' of a list item, the '?' of a key or the ':' of a value.
func (s *scanner) indicator(c byte) {
	switch {
	case c == '-':
		s.nodes++
	case !s.inBraces(): // within braces, the pair was counted at its '{' or ','
		s.nodes += 2
	}
	if len(s.brackets) == 0 {
		column := s.column()
		if c == ':' && s.keyStart >= s.lineStart {
			column = s.keyStart - s.lineStart
		}
		if column > s.indent() {
			s.indents = append(s.indents, column)
		}
		s.keyStart = -1
	}
	s.pos++
}

// openItem counts the item or pair that follows a '[', '{' or ','.
func (s *scanner) openItem() {
	if s.nodes++; s.inBraces() {
		s.nodes++
	}
	s.pos++
}

// content moves past a value, an anchor, a tag or an opening bracket.
func (s *scanner) content(c byte) {
	switch {
	case c == '[' || c == '{':
		s.brackets = append(s.brackets, c)
		s.openItem()
	case c == '&' || c == '*':
		for s.pos++; !s.blankAt(0) && !strings.ContainsRune("?:,]}", rune(s.peek(0))); {
			s.pos++
		}
	case c == '!':
		for s.steps += s.directiveBytes; !s.blankAt(0); {
			s.pos++
		}
	case c == '"' || c == '\'':
		s.skipQuoted(c)
	case (c == '|' || c == '>') && len(s.brackets) == 0:
		s.skipBlockScalar()
	default:
		s.skipPlain()
	}
}

// comment counts a comment, unless it continues the one on the line before.
func (s *scanner) comment() {
	if s.comments == 0 || s.column() != s.commentColumn {
		s.comments++
		s.nodes += nodesPerComment
	}
	s.commentColumn = s.column()
	s.skipLine()
}

// closeBlocks ends the blocks that are indented past a column. For each one,
// yaml.v3 goes through the comments that it has just read.
func (s *scanner) closeBlocks(column int) {
	for s.indent() > column {
		s.indents = s.indents[:len(s.indents)-1]
		s.steps += s.comments
	}
}

func (s *scanner) inBraces() bool { return len(s.brackets) > 0 && s.brackets[len(s.brackets)-1] == '{' }

// indent returns the column of the innermost block, or -1 outside any.
func (s *scanner) indent() int {
	if len(s.indents) == 0 {
		return -1
	}
	return s.indents[len(s.indents)-1]
}
