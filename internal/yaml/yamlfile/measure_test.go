package yamlfile

import (
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
	"pgregory.net/rapid"
)

func countNodes(nodes []*yaml.Node) (count int) {
	for _, node := range nodes {
		count += 1 + countNodes(node.Content)
	}
	return count
}

// checkMeasure compares the measure with what yaml.v3 builds. Too low a measure
// would let a costly file through, and too high a one would refuse a cheap file.
func checkMeasure(t interface{ Fatalf(string, ...any) }, data string) {
	text, err := ToUTF8([]byte(data))
	if err != nil {
		return
	}
	measured := measure(text)
	roots, err := decode(text)
	if err != nil {
		return
	}
	nodes := countNodes(roots)
	others := nodesPerComment*strings.Count(string(text), "#") +
		nodesPerDocument*(strings.Count(string(text), "---")+strings.Count(string(text), "..."))
	if measured < nodes || measured > 3*nodes+others+4 && !strings.Contains(string(text), "%") {
		t.Fatalf("%q measures %d, and has %d nodes", text, measured, nodes)
	}
}

func FuzzMeasure(f *testing.F) {
	for _, seed := range []string{
		"a: 1\nb: [1, 2, {c: d, e}]\n", "- - a\n  - ? b\n    : c\n", "a: it's\nb: [1,2,3,4,5,6]\nc: it's",
		"a: b\n  \"c\nd: [1,2,3,4,5,6]\n", "a: |\n  \"\nb: [1,2,3,4,5,6]\n", "- a: |1\n    x\n   \"\n  b: [1,2,3,4,5,6]",
		"a: \"\\\"\"\nb: [1,2,3]", "a: 'b''c' # \"\nb: [1,2,3]", "--- &a !t [*a,a: b]\n...\n---\n", "a: b\u2028c: [1,2,3]\rd:",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) { checkMeasure(t, data) })
}

func TestMeasureAgreesWithTheParserOnMixedSyntax(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"\n", "\n", "\n ", "\n  ", "\n   ", " ", "a", "a: ", "a: ", "a:", "- ", "- ", "? ", ": ", "\"", "'", "\\", " #", "|", ">2", "|-1",
		"[", "]", "{", "}", ",", "&a ", "*a", "!t ", "\n---", "[a,a,a,a,a,a,a,a,a,a,a,a]", "\r\n", "\t",
	})
	texts := rapid.SliceOfN(pieces, 1, 16)
	for seed := range 10_000 {
		checkMeasure(t, strings.Join(texts.Example(seed), ""))
	}
}

func TestPunctuationInsideValuesAndCommentsCostsNothing(t *testing.T) {
	filler := strings.Repeat("  - [a, {b}], ?\n", 1000)
	for _, text := range []string{
		"a: |\n" + filler, "a: >2\n" + filler, "a: '" + filler + "'", `a: "\"` + filler + `"`, "a: b\n" + filler,
		strings.ReplaceAll(filler, "-", "#"),
	} {
		if got := measure([]byte(text)); got > 4 {
			t.Errorf("%.20q measures %d", text, got)
		}
	}
}
