// Package yamlfile reads YAML as positioned text, with aliases and merge keys
// followed. It works on nodes because yaml.v3's decoding into structs turns
// 2.9 into 2 and 010 into 8, and stops at the first document.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

const (
	mebibyte = 1 << 20
	// MaxSize is the largest file that is read, in bytes.
	MaxSize = 4 * mebibyte
	// maxExpansion is the most text that a file's walks visit, aliases included.
	maxExpansion = 2 * MaxSize
	maxFaults    = 10_000
)

// File is a parsed file.
type File struct {
	// Documents holds the root of each document. It is empty if the file
	// could not be parsed.
	Documents []*yaml.Node

	name    string
	faults  *fault.List
	visited int // bytes, against maxExpansion
	failed  bool
}

// Read returns a file's bytes, stopping just past [MaxSize]. An error leaves
// out the path, which a fault's position supplies.
func Read(path string) (data []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, MaxSize+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read the file: %w", pathErr.Err)
	}
	return data, err
}

// Parse parses data. What is wrong with it, now or in a later [Walk], is added
// to faults.
func Parse(name string, data []byte, faults *fault.List) *File {
	f := &File{name: name, faults: faults}
	switch {
	case len(data) > MaxSize:
		f.Fail(fault.Position{File: name}, fmt.Sprintf("the file is too large: the size limit is %d MiB", MaxSize/mebibyte))
	case len(bytes.Trim(data, "\uFEFF \t\r\n")) == 0:
		f.Fail(fault.Position{File: name}, "the file is empty")
	default:
		var err error
		if f.Documents, err = decode(data); err != nil {
			line, message := explainSyntax(data, err)
			f.Fail(fault.Position{File: name, Line: line, Column: 1}, message)
		}
	}
	return f
}

func decode(data []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

// At returns a node's position.
func (f *File) At(node *yaml.Node) fault.Position {
	return fault.Position{File: f.name, Line: node.Line, Column: node.Column}
}

// Report records a fault at a node.
func (f *File) Report(node *yaml.Node, path, message string) {
	if len(f.faults.Faults) >= maxFaults {
		f.Fail(fault.Position{File: f.name}, fmt.Sprintf("reading stopped after %d faults", maxFaults))
		return
	}
	f.faults.Add(f.At(node), path, message)
}

// Fail records a fault after which the file is read no further.
func (f *File) Fail(at fault.Position, message string) {
	if !f.failed {
		f.failed = true
		f.faults.Add(at, "", message)
	}
}

// Failed reports whether reading stopped short of the file's end.
func (f *File) Failed() bool { return f.failed }
