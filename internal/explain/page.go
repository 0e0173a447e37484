package explain

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A page is text for a terminal.
type page struct {
	strings.Builder
	// width is zero if lines may have any length.
	width int
}

func (p *page) heading(text string) {
	p.line("")
	p.line(text)
}

func (p *page) row(label, format string, args ...any) {
	p.line(fmt.Sprintf("  %-16s ", label) + fmt.Sprintf(format, args...))
}

// line wraps between words, and goes on at the same indentation.
func (p *page) line(text string) {
	text = printable(text)
	words := strings.TrimLeft(text, " ")
	indentation := text[:len(text)-len(words)]
	p.WriteString(indentation)
	column := len(indentation)
	for i, word := range strings.Split(words, " ") {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case p.width > 0 && column+1+length > p.width:
			p.WriteString("\n" + indentation)
			column = len(indentation)
		default:
			p.WriteByte(' ')
			column++
		}
		p.WriteString(word)
		column += length
	}
	p.WriteByte('\n')
}

// printable keeps what clients have named from moving the cursor, or from forging a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
