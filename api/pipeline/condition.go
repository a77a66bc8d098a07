package pipeline

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// condition compares a JSON value with a constant.
type condition struct {
	// below, equal and above say for which outcomes of the comparison it holds.
	below, equal, above bool

	kind   operandKind
	number number
	text   string
}

type operandKind int

const (
	numberOperand  operandKind = iota
	stringOperand              // text is the string's content
	literalOperand             // text is true, false or null
)

var (
	conditionSyntax = regexp.MustCompile(`^\s*(>=|<=|==|!=|>|<)\s*(\S.*?)\s*$`)
	// The groups are a string in either quotes, and a bare word.
	stringSyntax = regexp.MustCompile(`^(?:'([^'\\]*)'|"([^"\\]*)"|(\pL[\pL\pM\pN_-]*))$`)
)

func parseCondition(text string) (*condition, error) {
	groups := conditionSyntax.FindStringSubmatch(text)
	if groups == nil {
		return nil, errors.New(`use one of >, >=, <, <=, == and != followed by a value, as in "> 30"`)
	}
	operator, operand := groups[1], groups[2]
	c := &condition{
		below: operator[0] == '<' || operator == "!=",
		equal: strings.HasSuffix(operator, "=") && operator != "!=",
		above: operator[0] == '>' || operator == "!=",
	}
	if numberSyntax.MatchString(operand) {
		var finite bool
		if c.number, finite = parseNumber(operand); !finite {
			return nil, fmt.Errorf("the number %s is too large", operand)
		}
		return c, nil
	}
	if c.below != c.above {
		return nil, fmt.Errorf("%s needs one number, such as 30 or -0.5; for a range, use two filter stages", operator)
	}
	if operand == "true" || operand == "false" || operand == "null" {
		c.kind, c.text = literalOperand, operand
		return c, nil
	}
	if groups = stringSyntax.FindStringSubmatch(operand); groups == nil {
		return nil, fmt.Errorf("%s needs one value: a number, true, false, null, a word, or 'text in quotes' without escapes", operator)
	}
	c.kind, c.text = stringOperand, groups[1]+groups[2]+groups[3]
	return c, nil
}

// test reports whether the JSON value meets the condition, and whether it can be
// compared at all. Only numbers compare with a number, and strings with a string.
func (c *condition) test(value string) (holds, readable bool) {
	var order int
	switch c.kind {
	case numberOperand:
		n, isNumber := readNumber(value)
		if !isNumber {
			return false, false
		}
		order = n.compare(c.number)
	case stringOperand:
		if value[0] != '"' {
			return false, false
		}
		order = strings.Compare(gjson.Parse(value).Str, c.text)
	case literalOperand:
		order = strings.Compare(value, c.text)
	}
	return order < 0 && c.below || order == 0 && c.equal || order > 0 && c.above, true
}
