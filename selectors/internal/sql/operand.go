package sql

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/selectors/internal/field"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// number reads a literal in Java's syntax.
func (p *parser) number(sign string, t token) value.Value {
	text := strings.ToLower(p.textOf(t))
	if !strings.HasPrefix(text, "0x") && strings.ContainsAny(text, ".efd") {
		f, err := strconv.ParseFloat(sign+strings.TrimRight(text, "fd"), 64)
		if err != nil {
			p.fail(t.start, "%.40s is too large for a float", p.textOf(t))
		}
		return value.OfFloat(f)
	}
	i, err := strconv.ParseInt(sign+strings.TrimSuffix(text, "l"), 0, 64)
	if errors.Is(err, strconv.ErrRange) {
		p.fail(t.start, "%.40s does not fit in a 64-bit integer", p.textOf(t))
	} else if err != nil {
		p.fail(t.start, "%.40s starts with 0, which makes it octal, but it has an 8 or a 9", p.textOf(t))
	}
	return value.OfInt(i)
}

var bodyRoots = map[string]field.Place{"body": field.InBody, "Root.JSON.Data": field.InJSON, "Root.XMLNSC": field.InXML}

// resolve finds what a name reads.
func (p *parser) resolve(e *Expr) field.Field {
	name := e.Text
	if slices.Contains(strings.Split(name, "."), "") {
		p.fail(e.start, "a part of the name %.40q is empty", name)
	}
	if property, ok := strings.CutPrefix(name, "usr."); ok {
		return field.Property(property)
	}
	if p.dialect == Standard && strings.HasPrefix(name, field.Msg) {
		return field.Property(name)
	}
	if header, ok := field.Header(name); ok {
		return header
	}
	for _, prefix := range []string{field.MQMD, field.Msg} {
		if strings.HasPrefix(name, prefix) {
			p.fail(e.start, "%s", UnknownHeader(prefix, name))
		}
	}
	if p.dialect == Extended {
		return p.resolveExtended(e)
	}
	if strings.HasPrefix(name, "Root.") {
		p.fail(e.start, "%.40s needs an extended selector: a standard one reads only Root.MQMD under Root", name)
	}
	return field.Property(name)
}

func (p *parser) resolveExtended(e *Expr) field.Field {
	for _, prefix := range []string{"props.", "Root.MQRFH2.usr."} {
		if property, ok := strings.CutPrefix(e.Text, prefix); ok {
			return field.Property(property)
		}
	}
	for root, place := range bodyRoots {
		// Alone, body is a property, as it is in a standard selector.
		if rest, ok := strings.CutPrefix(e.Text+".", root+"."); ok && e.Text != "body" {
			path, _ := field.Path(place, strings.FieldsFunc(rest, func(c rune) bool { return c == '.' })...)
			return path
		}
	}
	if strings.HasPrefix(e.Text, "Root.") {
		p.fail(e.start, "unknown name %.40s: under Root are MQMD, MQRFH2.usr, JSON.Data and XMLNSC", e.Text)
	}
	return field.Property(e.Text)
}

// UnknownHeader says that name is none of the headers under prefix.
func UnknownHeader(prefix, name string) string {
	return "there is no header " + name + ": after " + prefix + " comes one of " + strings.Join(field.HeaderNames(prefix), ", ")
}
