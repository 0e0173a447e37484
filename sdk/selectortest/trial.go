package selectortest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
)

const (
	// soloSet holds one filter at a time, to learn its answers. The checks use the sets from 0 to setCount-1.
	soloSet  = sdk.SetID(1000)
	setCount = 3
	// maxSamples bounds the samples that are crossed with each other.
	maxSamples = 50
)

// A trial is one check's use of the plugin.
type trial struct {
	ctx     context.Context
	samples []Sample
	start   func() (*instance, error)
	plugin  *instance
	lastID  sdk.FilterID

	// learn sets these: answers[text][i] is what text alone makes of messages[i].
	texts    []string
	messages []*sdk.Message
	answers  map[string][]Answer
}

func (t *trial) filter(set sdk.SetID, text string) host.Filter {
	t.lastID++
	return host.Filter{Set: set, ID: t.lastID, Text: text}
}

// alone returns what text makes of each message when it is the only filter.
func (t *trial) alone(matcher *host.Matcher, text string, messages ...*sdk.Message) ([]Answer, error) {
	filter := []host.Filter{t.filter(soloSet, text)}
	refused, err := matcher.Update(t.ctx, filter, nil)
	if err != nil {
		return nil, fmt.Errorf("adding %.60q: %w", text, err)
	}
	answers := slices.Repeat([]Answer{Refusal}, len(messages))
	if len(refused) == 0 {
		verdicts, err := matcher.Match(t.ctx, queries(messages, soloSet))
		if err != nil {
			return nil, fmt.Errorf("matching %.60q: %w", text, err)
		}
		for i, verdict := range verdicts {
			if len(verdict.Failed) > 0 && panicked(verdict.Failed[0].Cause) {
				return nil, fmt.Errorf("%.60q on %s: %s", text, describe(messages[i]), verdict.Failed[0].Cause)
			}
			answers[i] = answerOf(verdict, filter[0].ID)
		}
	}
	_, err = matcher.Update(t.ctx, nil, filter)
	return answers, err
}

// panicked recognizes what the SDK makes of a panic.
func panicked(cause string) bool { return strings.HasPrefix(cause, "the selector plugin panicked") }

// learn finds selectors that the plugin accepts, and what each makes of some messages.
func (t *trial) learn() error {
	texts := slices.Clone(guesses)
	t.messages, t.answers = guessedMessages(), map[string][]Answer{}
	for _, sample := range t.samples[:min(len(t.samples), maxSamples)] {
		texts, t.messages = append(texts, sample.Selector), append(t.messages, &sample.Message)
	}
	slices.Sort(texts)
	for _, text := range slices.Compact(texts) {
		answers, err := t.alone(t.plugin.reference, text, t.messages...)
		if err != nil {
			return err
		}
		if answers[0] != Refusal {
			t.texts, t.answers[text] = append(t.texts, text), answers
		}
	}
	if len(t.texts) == 0 {
		return conformance.Skip("no selector in the plugin's language is known; give samples")
	}
	return nil
}

// learnMatches is learn for a check that would prove nothing if no filter ever matched.
func (t *trial) learnMatches() error {
	if err := t.learn(); err != nil {
		return err
	}
	for _, answers := range t.answers {
		if slices.Contains(answers, Match) {
			return nil
		}
	}
	return conformance.Skip("no selector that matches a message is known; give samples")
}

// add gives the plugin n new filters, spread over the sets and the texts.
func (t *trial) add(n int) ([]host.Filter, error) {
	filters := make([]host.Filter, n)
	for i := range filters {
		turn := int(t.lastID)
		filters[i] = t.filter(sdk.SetID(turn%setCount), t.texts[turn/setCount%len(t.texts)])
	}
	refused, err := t.plugin.Update(t.ctx, filters, nil)
	if len(refused) > 0 {
		err = errors.New("a selector that compiled before was refused: " + refused[0].Cause)
	}
	return filters, err
}

// compare asks some sets about every message, and wants from each filter held there its answer alone. That no
// other filter answers is seen to by the Matcher.
func (t *trial) compare(held []host.Filter, sets ...sdk.SetID) error {
	verdicts, err := t.plugin.Match(t.ctx, queries(t.messages, sets...))
	if err != nil {
		return err
	}
	for i, verdict := range verdicts {
		for _, filter := range held {
			if got, want := answerOf(verdict, filter.ID), t.answers[filter.Text][i]; got != want && slices.Contains(sets, filter.Set) {
				return fmt.Errorf("filter %d, %q, gave %q among %d filters and %q alone, on %s",
					filter.ID, filter.Text, got, len(held), want, describe(t.messages[i]))
			}
		}
	}
	return nil
}

func queries(messages []*sdk.Message, sets ...sdk.SetID) []sdk.Query {
	all := make([]sdk.Query, len(messages))
	for i, m := range messages {
		all[i] = sdk.Query{Message: m, Sets: sets}
	}
	return all
}

func answerOf(verdict sdk.Verdict, id sdk.FilterID) Answer {
	switch {
	case slices.Contains(verdict.Matched, id):
		return Match
	case slices.ContainsFunc(verdict.Failed, func(f sdk.FilterFailure) bool { return f.Filter == id }):
		return Failure
	}
	return NoMatch
}
