package springboot

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/placeholder"
	"github.com/poolhouse/poolhouse/internal/yaml/poolkey"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// maxNesting is how deep placeholders may lead to others.
const maxNesting = 50

var mavenToken = regexp.MustCompile(`@[\w.-]+@`)

// resolver gives the placeholders in one property the values of the properties
// that they name. Such a value becomes the placeholder's default, because in
// Boot an environment variable overrides the files.
type resolver struct {
	*importer
	settings *settings
	subject  *property   // the property that messages are about
	visiting []*property // the properties whose values led here
	depth    int

	unknown []string // the names that the files do not hold
	failed  bool
}

// resolve returns the template for a value of the subject.
func (r *resolver) resolve(node *yaml.Node, want string) placeholder.Template {
	if !r.spend(r.subject, len(unaliased(node).Value)) {
		r.failed = true
		return nil
	}
	text, err := bootText(node, want)
	if err != nil {
		r.refuse(err)
	}
	if strings.Contains(text, "@") && mavenToken.MatchString(text) {
		r.warn(r.subject, fmt.Sprintf("%s is kept as text, because only Maven can fill it in; import the built file in target/classes", fault.Quote(mavenToken.FindString(text))))
	}
	return r.fill(parseSpring(text))
}

func (r *resolver) refuse(err error) {
	r.fail(r.subject, err)
	r.failed = true
}

func (r *resolver) fill(template placeholder.Template) placeholder.Template {
	if r.depth++; r.depth > maxNesting {
		r.refuse(fmt.Errorf("placeholders are nested more than %d deep, which is the limit", maxNesting))
	}
	for i := 0; i < len(template) && !r.failed; i++ {
		if template[i].Name != nil {
			r.fillPart(&template[i])
		}
	}
	r.depth--
	return template
}

func (r *resolver) fillPart(part *placeholder.Part) {
	_, literal := part.Name.Text()
	name, _ := r.fill(part.Name).Expand(noVariables) // a name that needs a variable is no property's
	if !r.spend(r.subject, len(name)) {
		r.failed = true
		return
	}
	r.consulted[pathOf(name)] = true
	named := r.settings.lookup(name)
	switch {
	case named == nil:
		if r.unknown = append(r.unknown, name); !literal {
			r.warn(r.subject, "a placeholder whose name holds another is looked up only in the environment, and in fewer spellings than Spring Boot tries")
		}
		r.fill(part.Default)
	case slices.Contains(r.visiting, named):
		r.refuse(fmt.Errorf("the placeholder %s leads back to itself (Spring Boot refuses this too)", fault.Quote(name)))
	default:
		if !literal {
			r.warn(r.subject, fmt.Sprintf("a placeholder whose name holds another was fixed as %s; a variable cannot change the name", fault.Quote(name)))
		}
		r.visiting = append(r.visiting, named)
		*part = placeholder.Part{Name: placeholder.Literal(name), Default: r.resolve(named.value, "text"), HasDefault: true}
		r.visiting = r.visiting[:len(r.visiting)-1]
	}
}

func noVariables(string) (string, bool) { return "", false }

// settle returns a value that the import itself must act on, such as the name
// of a profile. It ignores the environment, so that the output does not depend
// on who runs the import.
func (im *importer) settle(known *settings, p *property, node *yaml.Node) string {
	r := resolver{importer: im, settings: known, subject: p}
	template := r.resolve(node, "text")
	if r.failed {
		return ""
	}
	text, _ := template.Expand(noVariables) // a variable with no default leaves the value empty
	if len(r.unknown) > 0 {
		im.warn(p, fmt.Sprintf("taken as %s, because the variable %s is read neither by the import nor by its output",
			fault.Quote(text), fault.Quote(r.unknown[0])))
	}
	return text
}

// items returns the items of a list, whether it is written in YAML, with
// indexes or with commas.
func (im *importer) items(known *settings, members ...*property) (items []string) {
	for _, p := range members {
		for _, node := range yamlfile.Items(p.value) {
			if im.exhausted() {
				return nil
			}
			for item := range strings.SplitSeq(im.settle(known, p, node), ",") {
				if item = strings.TrimSpace(item); item != "" {
					items = append(items, item)
				}
			}
		}
	}
	return items
}

// isTrue reads a boolean that decides the shape of a pool. An absent one is false.
func (im *importer) isTrue(known *settings, p *property) bool {
	if p == nil {
		return false
	}
	text := im.settle(known, p, p.value)
	value, err := poolkey.ParseBool(text)
	if err != nil && strings.TrimSpace(text) != "" {
		im.fail(p, fmt.Errorf("found %s, want true or false", fault.Quote(text)))
	}
	return value
}
