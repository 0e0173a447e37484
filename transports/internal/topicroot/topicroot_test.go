package topicroot

import "testing"

func TestJoinAndCut(t *testing.T) {
	for _, test := range []struct {
		root        Root
		rest, whole string
	}{{"uk/shop", "a/b", "uk/shop/a/b"}, {"uk", "", "uk"}, {"", "/a", "/a"}, {"dev/", "x", "dev//x"}, {"a", "/a", "a//a"}} {
		rest, below := test.root.Cut(test.whole)
		if whole, root := test.root.Join(test.rest), In(test.whole, test.rest); whole != test.whole || root != test.root || rest != test.rest || !below {
			t.Errorf("%q: joined %q, found the root %q, cut %q (%t)", test, whole, root, rest, below)
		}
	}
	for _, outside := range []string{"uk/shopping", "uk", "fr/shop"} {
		if rest, below := Root("uk/shop").Cut(outside); below {
			t.Errorf("%q is %q under uk/shop", outside, rest)
		}
	}
}
