package sqlengine

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
)

// spooled reads all chunks before it yields the first, since their source may be a query in the very
// transaction that is to store them.
func spooled(chunks iter.Seq2[chunk, error]) iter.Seq2[chunk, error] {
	return func(yield func(chunk, error) bool) {
		var lines spool
		defer lines.close()
		var sizes []int
		for c, err := range chunks {
			if err == nil {
				_, err = fmt.Fprintln(&lines, c.text)
			}
			if err != nil {
				yield(chunk{}, err)
				return
			}
			sizes = append(sizes, c.members)
		}
		reader := bufio.NewReader(lines.reader())
		for _, size := range sizes {
			if text, err := reader.ReadString('\n'); !yield(chunk{text, size}, err) || err != nil {
				return
			}
		}
	}
}

// spool keeps its first few megabytes in memory, and the rest in a temporary file.
type spool struct {
	memory bytes.Buffer
	file   *os.File
}

func (s *spool) Write(text []byte) (_ int, err error) {
	if s.memory.Len() < 4<<20 {
		return s.memory.Write(text)
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "poolhouse-batch-"); err != nil {
			return 0, err
		}
		_ = os.Remove(s.file.Name()) // so that a kill leaves nothing; Windows refuses, and close tries again
	}
	return s.file.Write(text)
}

func (s *spool) reader() io.Reader {
	if s.file == nil {
		return &s.memory
	}
	return io.MultiReader(&s.memory, io.NewSectionReader(s.file, 0, math.MaxInt64))
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted any more
		_ = os.Remove(s.file.Name())
	}
}
