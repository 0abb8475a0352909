package yamlfile

import (
	"bytes"
	"os"
	"path/filepath"
)

// Origin is what a later reading of a file needs to know of an earlier one.
type Origin struct {
	// Name is the file's name as it was given, and Path is [Locate] of that.
	Name, Path string
	Ending     Ending
}

// OriginOf describes the file that data was read from.
func OriginOf(name string, data []byte) Origin { return Origin{name, Locate(name), EndingOf(data)} }

// Locate returns a path to the file that does not depend on the working directory, or
// name if it finds none. The links in name stay, since swapping one is an edit.
func Locate(name string) string {
	if dir, err := os.Getwd(); err == nil && !filepath.IsAbs(name) {
		dir, _ = filepath.EvalSymlinks(dir) // Join would take ".." to the parent of a link
		if path := filepath.Join(dir, name); SameFile(name, path) {
			return path
		}
	}
	return name
}

// SameFile reports whether both paths lead to one file.
func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Ending is how a file's last line ends. A file that is cut short within a line, or
// within a CRLF, has a lower one than the whole file.
type Ending int

const (
	midLine Ending = iota
	carriageReturn
	lineFeed
)

// EndingOf returns the ending of a file's bytes.
func EndingOf(data []byte) Ending {
	switch text, _ := ToUTF8(data); {
	case bytes.HasSuffix(text, []byte("\n")):
		return lineFeed
	case bytes.HasSuffix(text, []byte("\r")):
		return carriageReturn
	default:
		return midLine
	}
}
