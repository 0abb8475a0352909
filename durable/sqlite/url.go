package sqlite

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

var hasPassword = regexp.MustCompile(`^[^/]*//[^/]*:.*@`)

// pathOf returns the full path of the file that a URL names.
func pathOf(storeURL string) (path string, warnings []string, err error) {
	scheme, rest, _ := strings.Cut(storeURL, ":")
	scheme = strings.ToLower(scheme)
	rest, options, _ := strings.Cut(rest, "?")
	// The path is logged, and these may hold a password.
	if strings.Contains(strings.TrimPrefix(rest, "file://"), "://") {
		return "", nil, errors.New("sqlite: takes a path, not another URL")
	} else if hasPassword.MatchString(storeURL) {
		return "", nil, errors.New("sqlite: takes a path without a password, and opens no encrypted file")
	}
	if err := checkOptions(options); err != nil {
		return "", nil, err
	}

	literal := strings.TrimPrefix(rest, "//")
	path, ambiguous, err := interpret(scheme, rest)
	switch {
	case scheme == "sqlite" && options == "" && path != literal && literal != ":memory:" && isFile(literal):
		// 747164e took every path literally, and its tasks must not be stranded.
		path, err = filepath.Abs(literal)
		return path, []string{fmt.Sprintf("the store is the file %q, because that exists, though the URL reads as another; write sqlite:%[1]s", path)}, err
	case err != nil:
		return "", nil, err
	case ambiguous:
		warnings = append(warnings, fmt.Sprintf("the store is %q, in the root directory, though SQLAlchemy would read its URL as relative; "+
			"write sqlite:%[1]s for that file, or sqlite:%s for one in the working directory", path, path[1:]))
	}
	path, err = filepath.Abs(path)
	return path, warnings, err
}

// interpret reads what follows the scheme, without options.
func interpret(scheme, rest string) (path string, ambiguous bool, err error) {
	relative, threeSlashes := strings.CutPrefix(rest, "///")
	isDotted := strings.HasPrefix(relative, "./") || strings.HasPrefix(relative, "../")
	switch uri, isURI := strings.CutPrefix(relative, "file:"); {
	case isURI:
		return interpret("file", uri)
	case relative == ":memory:", rest == "//:memory:":
		return "", false, errors.New("a database in memory would not survive a crash: give a path, or leave out durable: true")
	case strings.Trim(rest, "/") == "":
		return "", false, errors.New("sqlite: needs a path, as in sqlite:poolhouse.db")
	case scheme == "file":
		if path, err = url.PathUnescape(strings.TrimPrefix(strings.TrimPrefix(rest, "//localhost"), "//")); err != nil {
			err = errors.New("in a file: URL, write % as %25")
		}
		return path, false, err
	case threeSlashes && (isDotted || strings.Contains(scheme, "+")): // only SQLAlchemy writes these
		return relative, false, nil
	}
	return strings.TrimPrefix(rest, "//"), threeSlashes && !strings.Contains(relative, "/"), nil
}

// checkOptions accepts those with which Prisma, Rails and SQLAlchemy tune their own connections.
func checkOptions(options string) error {
	clientsOwn := []string{"", "connection_limit", "pool_timeout", "socket_timeout", "pool", "timeout", "encoding", "check_same_thread"}
	for option := range strings.SplitSeq(options, "&") {
		if name, _, _ := strings.Cut(option, "="); !slices.Contains(clientsOwn, name) {
			return fmt.Errorf("sqlite: takes a path without options such as %s, since poolhouse sets the ones that it needs", fault.Quote(name))
		}
	}
	return nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
