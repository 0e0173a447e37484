package admin

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/internal/mqsc"
)

// A condition is the filter of WHERE.
type condition struct {
	attribute       *attribute
	operator, value string
}

var (
	listOperators = []string{"CT", "EX", "CTG", "EXG"}
	operators     = append([]string{"EQ", "NE", "LT", "GT", "LE", "GE", "LK", "NL"}, listOperators...)
)

func readCondition(p mqsc.Param, view *kind) (*condition, error) {
	if len(p.Values) != 3 {
		return nil, p.Errorf("WHERE takes an attribute, an operator and a value, as in WHERE(CURDEPTH GT 0)")
	}
	key := p.Values[0].Text
	c := &condition{attribute: view.find(key), operator: p.Values[1].Text, value: p.Values[2].Text}
	a := c.attribute
	switch {
	case key == view.nameKey:
		return nil, p.Errorf("WHERE cannot test %s; give a generic name instead", key)
	case a == nil:
		return nil, p.Errorf("WHERE has no attribute %s%s", key, suggest(key, view.names()))
	case a.has(secret):
		return nil, p.Errorf("WHERE cannot test %s, which is secret", key)
	case !slices.Contains(operators, c.operator):
		return nil, p.Errorf("the operator of WHERE must be %s", alternatives(operators))
	case c.operator == "LK" || c.operator == "NL" || slices.Contains(listOperators, c.operator) || a.form == formText:
		return c, nil
	}
	// A number outside the attribute's range is still something to compare with.
	if _, err := strconv.Atoi(c.value); err == nil && a.form == formNumber {
		return c, nil
	}
	value, ok := a.normalize(c.value)
	if !ok {
		return nil, p.Errorf("WHERE must compare %s with %s%s", key, a.accepts(), suggest(c.value, a.words))
	}
	c.value = value
	return c, nil
}

func (c *condition) matches(o object) bool {
	if a := o.kind.find(c.attribute.name); a == nil || !a.appliesTo(o.typ()) {
		return false
	}
	actual := o.get(c.attribute.name)
	like := func(item string) bool { return matchesGeneric(c.value, item) }
	switch c.operator {
	case "LK", "NL":
		return like(actual) == (c.operator == "LK")
	case "CT", "EX":
		return slices.Contains(splitList(actual), c.value) == (c.operator == "CT")
	case "CTG", "EXG":
		return slices.ContainsFunc(splitList(actual), like) == (c.operator == "CTG")
	}

	order := strings.Compare(actual, c.value)
	if c.attribute.form == formNumber && order != 0 {
		left, leftErr := strconv.Atoi(actual)
		right, rightErr := strconv.Atoi(c.value)
		if leftErr != nil || rightErr != nil {
			// A word such as ASPARENT is neither more nor less than anything.
			return c.operator == "NE"
		}
		order = cmp.Compare(left, right)
	}
	holding := [...][]string{{"LT", "LE", "NE"}, {"EQ", "LE", "GE"}, {"GT", "GE", "NE"}}
	return slices.Contains(holding[order+1], c.operator)
}

// matchesGeneric reports whether name is pattern, or starts as pattern does before its final star.
func matchesGeneric(pattern, name string) bool {
	stem, generic := strings.CutSuffix(pattern, "*")
	return name == pattern || generic && strings.HasPrefix(name, stem)
}
