package auth

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

const (
	// SelfProfile is the profile of every record for the QMGR, as in IBM MQ's dumps.
	SelfProfile = "self"
	// ClassProfile is where IBM MQ keeps CRT for all objects of a type. No other right counts there.
	ClassProfile = "@class"
)

var profileSyntax = regexp.MustCompile(`^[A-Za-z0-9._/%+?*]{1,48}$`)

// IsGeneric reports whether a profile has wildcards.
func IsGeneric(profile string) bool { return strings.ContainsAny(profile, "?*") }

func checkProfile(profile string) error {
	switch runs := strings.Count(profile, "**"); {
	case profile == ClassProfile:
	case !profileSyntax.MatchString(profile):
		return sdk.Errorf(sdk.ReasonAttributeError,
			"PROFILE(%q) is not an object's name: that is 1 to 48 letters, digits and characters from ._/%%, with ?, * and ** as wildcards", profile)
	case runs > 1 || runs == 1 && !slices.Contains(strings.Split(profile, "."), "**"):
		return sdk.Errorf(sdk.ReasonAttributeError, "PROFILE(%q) may have ** once, as a whole part between dots, as in APP.** or **.IN", profile)
	}
	return nil
}

// compileProfile makes a matcher of names. A name's qualifiers lie between dots: * is any run of characters within
// one, ** is any number of them, and ? is any one character.
func compileProfile(profile string) *regexp.Regexp {
	wildcards := strings.NewReplacer(`\.\*\*`, `(\..*)?`, `\*\*\.`, `(.*\.)?`, `\*\*`, `.*`, `\*`, `[^.]*`, `\?`, `.`)
	return regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(profile)) + "$")
}

// ProfileMatches reports whether a profile, generic or not, covers an object's name.
func ProfileMatches(profile, name string) bool {
	return profile == name || IsGeneric(profile) && checkProfile(profile) == nil && compileProfile(profile).MatchString(name)
}

// compareProfiles puts the more specific first. From left to right, where two first differ, a plain character beats
// ?, which beats *, which beats **.
func compareProfiles(a, b string) int {
	return cmp.Or(slices.Compare(vagueness(a), vagueness(b)), strings.Compare(a, b))
}

func vagueness(profile string) []int {
	const plain, end, oneCharacter, withinQualifier, qualifiers = 0, 1, 2, 3, 4
	var ranks []int
	for _, c := range strings.Replace(profile, "**", "\n", 1) {
		ranks = append(ranks, cmp.Or(map[rune]int{'?': oneCharacter, '*': withinQualifier, '\n': qualifiers}[c], plain))
	}
	return append(ranks, end)
}
