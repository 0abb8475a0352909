package springboot

import (
	"fmt"
	"strings"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

var spacedOperators = strings.NewReplacer("!", " ! ", "&", " & ", "|", " | ", "(", " ( ", ")", " ) ")

// matches evaluates a profile expression, such as "prod & !(eu | uk)".
func matches(expression string, isActive func(profile string) bool) (bool, error) {
	e := evaluator{tokens: strings.Fields(spacedOperators.Replace(expression)), isActive: isActive}
	result := e.chain()
	if e.malformed || len(e.tokens) > 0 {
		return false, fmt.Errorf("found %s, want a profile expression such as \"prod & !(eu | uk)\"", fault.Quote(expression))
	}
	return result, nil
}

type evaluator struct {
	tokens    []string
	isActive  func(string) bool
	malformed bool
}

// chain reads operands joined by one operator. As in Spring, & and | cannot be
// mixed without brackets.
func (e *evaluator) chain() bool {
	result := e.operand()
	if e.take("&") {
		for more := true; more; more = e.take("&") {
			result = e.operand() && result
		}
		return result
	}
	for e.take("|") {
		result = e.operand() || result
	}
	return result
}

func (e *evaluator) operand() bool {
	switch {
	case e.take("!"):
		return !e.operand()
	case e.take("("):
		result := e.chain()
		e.malformed = !e.take(")") || e.malformed
		return result
	case len(e.tokens) == 0 || strings.ContainsAny(e.tokens[0], "&|)"):
		e.malformed = true
		return false
	}
	profile := e.tokens[0]
	e.tokens = e.tokens[1:]
	return e.isActive(profile)
}

func (e *evaluator) take(token string) bool {
	if len(e.tokens) == 0 || e.tokens[0] != token {
		return false
	}
	e.tokens = e.tokens[1:]
	return true
}
