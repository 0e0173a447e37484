package core

import (
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

const (
	oneLevel  = "+"
	anyLevels = "#"
)

// In a glob these stand for "?" and "*". No character of a topic has these values.
const (
	oneChar rune = -1 - iota
	anyChars
)

// A pattern is a subscription's topic string, parsed.
type pattern struct {
	text string
	// stem is the whole levels before the first wildcard: all of them, if there is none.
	stem []string
	// rest is the levels from the first wildcard on, under WSCHEMA(TOPIC).
	rest []string
	// glob is the whole pattern under WSCHEMA(CHAR), if it has a wildcard.
	glob []rune
	// missesDollar follows MQTT, where a leading wildcard misses topics that start with "$".
	missesDollar bool
}

func parsePattern(text string, scheme sdk.Wildcards) (pattern, error) {
	if err := checkTopicString(text); err != nil {
		return pattern{}, err
	}
	switch scheme {
	case sdk.CharWildcards:
		return parseGlob(text)
	case sdk.TopicWildcards, sdk.MQTTWildcards:
		levels := strings.Split(text, "/")
		first := slices.IndexFunc(levels, func(level string) bool { return level == oneLevel || level == anyLevels })
		if first < 0 {
			return pattern{text: text, stem: levels}, nil
		}
		return pattern{text: text, stem: levels[:first], rest: levels[first:], missesDollar: scheme == sdk.MQTTWildcards && first == 0}, nil
	}
	return pattern{}, sdk.Errorf(sdk.ReasonOptionsError, "there is no wildcard scheme %d", scheme)
}

func parseGlob(text string) (pattern, error) {
	var glob []rune
	chars := []rune(text)
	for i := 0; i < len(chars); i++ {
		switch chars[i] {
		case '?':
			glob = append(glob, oneChar)
		case '*':
			glob = append(glob, anyChars)
		case '%':
			if i++; i == len(chars) || !strings.ContainsRune("*?%", chars[i]) {
				return pattern{}, sdk.Errorf(sdk.ReasonTopicStringError,
					"character %d of %q is a %% that escapes nothing; under WSCHEMA(CHAR) write %%%% for a percent sign", i, text)
			}
			fallthrough
		default:
			glob = append(glob, chars[i])
		}
	}
	first := slices.IndexFunc(glob, func(char rune) bool { return char < 0 })
	if first < 0 {
		return pattern{text: text, stem: strings.Split(string(glob), "/")}, nil
	}
	levels := strings.Split(string(glob[:first]), "/")
	return pattern{text: text, stem: levels[:len(levels)-1], glob: glob}, nil
}

func (p *pattern) wild() bool { return p.rest != nil || p.glob != nil }

func (p *pattern) matches(topic string) bool {
	if p.glob != nil {
		return matchWildcards(p.glob, []rune(topic), oneChar, anyChars)
	}
	levels := strings.Split(topic, "/")
	return len(levels) >= len(p.stem) && slices.Equal(levels[:len(p.stem)], p.stem) &&
		matchWildcards(p.rest, levels[len(p.stem):], oneLevel, anyLevels) && !p.missesReserved(topic)
}

func (p *pattern) missesReserved(topic string) bool {
	return p.missesDollar && strings.HasPrefix(topic, "$")
}

// matchWildcards takes quadratic time at worst: a mismatch only ever goes back to the latest run wildcard.
func matchWildcards[T comparable](pattern, subject []T, one, run T) bool {
	p, s, lastRun, runEnd := 0, 0, -1, 0
	for s < len(subject) {
		switch {
		case p < len(pattern) && pattern[p] == run:
			lastRun, runEnd = p, s
			p++
		case p < len(pattern) && (pattern[p] == one || pattern[p] == subject[s]):
			p, s = p+1, s+1
		case lastRun >= 0:
			runEnd++
			p, s = lastRun+1, runEnd
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == run {
		p++
	}
	return p == len(pattern)
}

// Matcher returns a function that reports whether a pattern matches a topic string.
func Matcher(text string, scheme sdk.Wildcards) (func(topic string) bool, error) {
	p, err := parsePattern(text, scheme)
	return p.matches, err
}

// joinTopic joins a topic object's string with an application's.
func joinTopic(object, application string) string {
	if object == "" || application == "" {
		return object + application
	}
	return object + "/" + application
}

// atOrBelow reports whether topic is in the branch of the tree that starts at branch.
func atOrBelow(topic, branch string) bool {
	rest, found := strings.CutPrefix(topic, branch)
	return found && (rest == "" || rest[0] == '/')
}
