package yamlfile

import (
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/spelling"
)

// To locate a syntax error, a file is parsed again and again. That would take
// many seconds at the size limit, so only files within these limits are searched.
const (
	maxSearchedBytes = 256 << 10
	maxSearchedNodes = 50_000
)

var (
	yamlPrefix     = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	lineEnd        = regexp.MustCompile(`\r?\n|\r|$`)
	blankOrComment = regexp.MustCompile(`^ *(#|$)`)
	versionLine12  = regexp.MustCompile(`^%YAML[ \t]+1\.2\b`)
)

// lineHints name the usual causes of a syntax error, by the look of its line.
var lineHints = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^%YAML`), "the %YAML line must be followed by a line of ---; add one, or remove the %YAML line"},
	{regexp.MustCompile(`\x{feff}`), "remove the invisible byte-order mark, which joining files leaves behind, and put a line break in its place"},
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`^[^#]*[\x{a0}\x{3000}]`), "replace the no-break or wide space on this line or the one before with an ordinary one"},
	{regexp.MustCompile("^ *```"), "remove the Markdown fence (```)"},
	{regexp.MustCompile(`(?i)^[^#]*cron"?: +(\*[/\s]|@|- *([,}#]|$)|[^"'}]*\?.*\})`), `quote the cron expression, as in cron: "*/5 * * * *"`},
	{regexp.MustCompile(`[{\[].*\$\{`), "inside { } or [ ], put a placeholder in quotes"},
	{regexp.MustCompile(`\$\{[^}]*: `), "write no space after a placeholder's colon, or put the value in quotes"},
	{regexp.MustCompile(`^\s*[\w.-]+(:[^\s]|\s*=|：)`), "write a colon and a space after each key"},
}

// explainSyntax locates and words a parse error.
func explainSyntax(data []byte, nodes int, err error) (line int, message string) {
	problem := yamlPrefix.ReplaceAllString(err.Error(), "")
	var suspects [][]byte
	if len(data) <= maxSearchedBytes && nodes <= maxSearchedNodes {
		line, suspects = locate(data, err)
	} else if prefix := yamlPrefix.FindStringSubmatch(err.Error()); prefix != nil {
		line, _ = strconv.Atoi(prefix[1]) // 0, the whole file, if there is none
	}
	return line, spelling.WithHint("invalid YAML: "+fault.Name(problem), syntaxHint(problem, suspects))
}

// locate finds the last line of the shortest part of the file that fails with
// err. yaml.v3 itself gives the line where the enclosing block began, or none.
func locate(data []byte, err error) (line int, suspects [][]byte) {
	ends := lineEnd.FindAllIndex(data, -1)
	i := sort.Search(len(ends)-1, func(i int) bool {
		_, partErr := decode(data[:ends[i][1]])
		return partErr != nil && partErr.Error() == err.Error()
	})
	// A key without ": " is noticed only at the next line that is not blank
	// or a comment.
	for j := i; j >= 0 && len(suspects) < 2; j-- {
		start := 0
		if j > 0 {
			start = ends[j-1][1]
		}
		if text := data[start:ends[j][0]]; j == i || !blankOrComment.Match(text) {
			suspects = append(suspects, text)
		}
	}
	return i + 1, suspects
}

func syntaxHint(problem string, suspects [][]byte) string {
	if strings.Contains(problem, "UTF-") || strings.Contains(problem, "Unicode") || strings.Contains(problem, "control characters") {
		return "save the file as plain UTF-8 text"
	}
	if strings.Contains(problem, "incompatible YAML document") && !slices.ContainsFunc(suspects, versionLine12.Match) {
		return "the %YAML line names a version other than 1.1 or 1.2; remove that line"
	}
	for _, line := range suspects {
		for _, known := range lineHints {
			if known.line.Match(line) {
				return known.hint
			}
		}
	}
	if strings.Contains(problem, "expected key") || strings.Contains(problem, "mapping values") {
		return "check the indentation of this line and the one before"
	}
	return ""
}
