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
	for _, part := range t {
		value, err := part.expand(lookup)
		if err != nil {
			return "", err
		}
		text.WriteString(value)
	}
	return text.String(), nil
}

func (p Part) expand(lookup Lookup) (string, error) {
	if p.Name == nil {
		return p.Text, nil
	}
	name, err := p.Name.Expand(lookup)
	if err != nil {
		return "", err
	}
	name = strings.TrimSpace(name)
	value, set := lookup(name)
	if !set {
		name = Variable(name)
		value, set = lookup(name)
	}
	switch {
	case value == "" && p.HasDefault:
		return p.Default.Expand(lookup)
	case !set:
		return "", fmt.Errorf("the environment variable %s is not set; set it, or give a default as in ${NAME:default}", fault.Quote(name))
	}
	return value, nil
}

// Variable returns the environment variable that stands for a name. A Spring
// property such as mail.pool-size is MAIL_POOL_SIZE; any other name is itself.
func Variable(name string) string {
	if !strings.ContainsAny(name, ".-") {
		return name
	}
	return strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(name))
}
