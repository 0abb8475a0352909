package placeholder

import (
	"fmt"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

// Lookup finds a variable, as [os.LookupEnv] does.
type Lookup func(name string) (value string, set bool)

// Expand fills in the placeholders. A variable's value is taken as it is, and
// is not expanded again. One that is set but empty yields to a default, since
// container tools pass on a missing variable as an empty one.
func (t Template) Expand(lookup Lookup) (string, error) {
	var text strings.Builder
	if err := t.expand(&text, lookup); err != nil {
		return "", err
	}
	return text.String(), nil
}

func (t Template) expand(text *strings.Builder, lookup Lookup) error {
	for _, part := range t {
		if err := part.expand(text, lookup); err != nil {
			return err
		}
	}
	return nil
}

func (p Part) expand(text *strings.Builder, lookup Lookup) error {
	if p.Name == nil {
		text.WriteString(p.Text)
		return nil
	}
	name, err := p.Name.Expand(lookup)
	if err != nil {
		return err
	}
	name = strings.TrimSpace(name)
	value, set := lookup(name)
	if variable := Variable(name); !set && variable != name {
		name = variable
		value, set = lookup(name)
	}
	switch {
	case value == "" && p.HasDefault:
		return p.Default.expand(text, lookup)
	case !set:
		return fmt.Errorf("the environment variable %s is not set; set it, or give a default as in ${NAME:default}", fault.Quote(name))
	}
	text.WriteString(value)
	return nil
}

var underscores = strings.NewReplacer(".", "_", "-", "_")

// Variable returns the environment variable that stands for a name. A Spring
// property such as mail.pool-size is MAIL_POOL_SIZE; any other name is itself.
func Variable(name string) string {
	if !strings.ContainsAny(name, ".-") {
		return name
	}
	return strings.ToUpper(underscores.Replace(name))
}
