package sql

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestLikeAgreesWithRegularExpressions(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	random := func(length int, from ...string) string {
		var s strings.Builder
		for range length {
			s.WriteString(from[r.IntN(len(from))])
		}
		return s.String()
	}
	toRegexp := strings.NewReplacer("!%", "%", "%", ".*", "_", ".")
	matches := 0
	for i := range 5000 {
		like, text := random(r.IntN(7), "a", "é", "_", "%", "%", "!%"), random(r.IntN(8), "a", "a", "é", "%", "\n")
		if i%20 == 0 { // Runs that take more than one word of bits.
			like, text = "%"+random(60+r.IntN(90), "_", "_", "a")+"é%", random(200, "a", "a", "a")+random(3, "a", "é")
		}
		p, _ := compilePattern(like, '!')
		want := regexp.MustCompile("(?s)^" + toRegexp.Replace(like) + "$").MatchString(text)
		if p.match(text) != want {
			t.Errorf("%q LIKE %q should be %v", text, like, want)
		}
		if want {
			matches++
		}
	}
	if matches < 500 {
		t.Errorf("%d matches prove little", matches)
	}
}

// A matcher that backtracks would not finish this.
func TestLikeDoesNotBacktrack(t *testing.T) {
	for _, like := range []string{strings.Repeat("%a", 2000) + "%b%", strings.Repeat("%a_", 2000) + "%b%", "%" + strings.Repeat("a_", 500) + "b%"} {
		if p, _ := compilePattern(like, noEscape); p.match(strings.Repeat("a", 100_000)) {
			t.Errorf("%.20s... matched", like)
		}
	}
}
