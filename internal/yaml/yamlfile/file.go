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
	// maxKeys is the most keys that a file's walks return, aliases included.
	// It leaves room for 10,000 pools that set every key.
	maxKeys   = 400_000
	maxFaults = 10_000
)

// File is a parsed file.
type File struct {
	// Documents holds the root of each document. It is empty if the file
	// could not be parsed.
	Documents []*yaml.Node

	name    string
	faults  *fault.List
	visited int // bytes, against maxExpansion
	keys    int // against maxKeys
	failed  bool
}

// Read returns a file's bytes, stopping just past [MaxSize]. An error leaves
// out the path, because the fault that reports it already names the file.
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
	text, err := ToUTF8(data)
	if err != nil {
		f.Fail(fault.Position{File: name}, err.Error())
		return f
	}
	text = asVersion11(text)
	switch size := measure(text); {
	case len(bytes.Trim(text, "\uFEFF \t\r\n")) == 0:
		f.Fail(fault.Position{File: name}, "the file is empty")
	case size > maxNodes:
		f.Fail(fault.Position{File: name}, fmt.Sprintf(
			"the file holds too many keys, values, comments and tags: the limit is %d; move the pools to a file of their own", maxNodes))
	default:
		if f.Documents, err = decode(text); err != nil {
			line, message := explainSyntax(text, size, err)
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
