package chlauth

import "strings"

// A namePattern is a channel profile, or a pattern for a broker, a user or a host. A star stands for any run of characters.
type namePattern string

func (p namePattern) matches(name string) bool {
	pieces := strings.Split(string(p), "*")
	rest, starts := strings.CutPrefix(name, pieces[0])
	if !starts || len(pieces) == 1 {
		return starts && rest == ""
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		var found bool
		if _, rest, found = strings.Cut(rest, piece); !found {
			return false
		}
	}
	return strings.HasSuffix(rest, pieces[len(pieces)-1])
}

// A rank orders the patterns that match one value. Ranks are compared from the left, and the lower is the more specific.
type rank []int

// rank puts a plain character before the pattern's end, and that before a star. So A.B beats A.B*, which beats A.*.C,
// which beats A.*, which beats *.B.
func (p namePattern) rank() rank {
	const plain, end, star = 0, 1, 2
	r := make(rank, 0, len(p)+1)
	for _, character := range p {
		if character == '*' {
			r = append(r, star)
		} else {
			r = append(r, plain)
		}
	}
	return append(r, end)
}
