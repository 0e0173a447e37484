package main

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
)

var (
	token       = regexp.MustCompile(`[-+]?[0-9.]+|\pL+|\S`)
	unitsMetres = map[string]float64{"m": 1, "km": 1000, "mi": 1609.344}
)

// parse reads "(within|outside) NUMBER (m|km|mi) of LATITUDE,LONGITUDE".
func parse(text string) (*fence, error) {
	p := &parser{text: text, tokens: token.FindAllStringIndex(text, -1)}
	f := &fence{}
	f.outside = p.word("within or outside", "within", "outside") == "outside"
	f.metres = p.number("a distance, such as 5km", 0, math.MaxFloat64)
	f.metres *= unitsMetres[p.word("m, km or mi", "m", "km", "mi")]
	p.word("of", "of")
	f.centre.latitude = p.number("a latitude from -90 to 90", -90, 90)
	p.word("a comma", ",")
	f.centre.longitude = p.number("a longitude from -180 to 180", -180, 180)
	p.word("nothing more", "")
	return f, p.err
}

// A parser keeps its first error.
type parser struct {
	text   string
	tokens [][]int
	at     int
	err    error
}

// next returns the next token, or "" at the end.
func (p *parser) next() string {
	if len(p.tokens) == 0 {
		p.at = len(p.text)
		return ""
	}
	span := p.tokens[0]
	p.at, p.tokens = span[0], p.tokens[1:]
	return p.text[span[0]:span[1]]
}

func (p *parser) word(wanted string, choices ...string) string {
	found := p.next()
	for _, choice := range choices {
		if strings.EqualFold(found, choice) {
			return choice
		}
	}
	p.fail(wanted)
	return ""
}

func (p *parser) number(wanted string, least, most float64) float64 {
	number, err := strconv.ParseFloat(p.next(), 64)
	if inRange := number >= least && number <= most; err != nil || !inRange {
		p.fail(wanted)
	}
	return number
}

func (p *parser) fail(wanted string) {
	if p.err == nil {
		p.err = &sdk.SyntaxError{Column: utf8.RuneCountInString(p.text[:p.at]) + 1, Problem: "want " + wanted}
	}
}
