package explain

import (
	"cmp"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/sdk"
)

func TestNearMisses(t *testing.T) {
	for _, test := range []struct {
		pattern, topic string
		scheme         sdk.Wildcards
		verdict        core.Verdict
		detail         string
	}{
		{pattern: "PRICE/FRUIT/#", verdict: LetterCase},
		{pattern: "price/*", scheme: sdk.CharWildcards, verdict: LetterCase},
		{pattern: "/Price/Fruit/+", verdict: StraySlash, detail: "the pattern"},
		{pattern: "Price//Fruit/Apples", verdict: StraySlash, detail: "the pattern"},
		{pattern: "Price/Fruit/+", topic: "Price/Fruit/Apples/", verdict: StraySlash, detail: "the topic"},
		{pattern: "Price/Fruit/Apples", topic: "Price/Fruit/Apples\r", verdict: StrayBlank, detail: "the topic"},
		{pattern: "Price/Fruit/# ", verdict: StrayBlank, detail: "the pattern"},
		{pattern: "Price/#", scheme: sdk.CharWildcards, verdict: WrongWildcards, detail: "WSCHEMA(CHAR), + and #"},
		{pattern: "Price/*/Apples", verdict: WrongWildcards, detail: "WSCHEMA(TOPIC), * and ?"},
		{pattern: "Price/>", verdict: WrongWildcards, detail: "> is"},
		{pattern: "Price/Fruit#", verdict: WrongWildcards, detail: "whole level"},
		{pattern: "Price.Fruit.#", verdict: WrongSeparator, detail: "the pattern"},
		{pattern: "Price/#", topic: "Price.Fruit", verdict: WrongSeparator, detail: "the topic"},
		{pattern: "Prices/#", verdict: Misspelt, detail: `"Prices" where the topic has "Price"`},
		{pattern: "Price/Fruit/Appels", verdict: Misspelt},
		{pattern: "Price/Fruit", verdict: OneLevelOff, detail: "one level deeper"},
		{pattern: "Price/+", verdict: OneLevelOff, detail: "one level deeper"},
		{pattern: "Fruit/#", verdict: OneLevelOff, detail: `the topic has a level "Price"`},
		{pattern: "Price/Fruit/Apples/+", verdict: OneLevelOff, detail: `the pattern has a level "+"`},
		{pattern: "prod/Price/Fruit/#", verdict: OneLevelOff, detail: `the pattern has a level "prod"`},

		// These match, or mean something else.
		{pattern: "Price/#"},
		{pattern: "#", topic: "$SYS/a", scheme: sdk.MQTTWildcards},
		{pattern: "Price/Fruit/Pears"},
		{pattern: "Price/Veg/#"},
		{pattern: "Sport/#"},
		{pattern: "Sport/*", scheme: sdk.CharWildcards},
		{pattern: "#/Results"},
		{pattern: "Price"},
		{pattern: "till/shop-17", topic: "till/shop-18"},
	} {
		c := &candidate{topic: cmp.Or(test.topic, "Price/Fruit/Apples"), patternLevels: strings.Split(test.pattern, "/")}
		c.topicLevels, c.sub.FullTopic, c.sub.Topic, c.sub.Wildcards = strings.Split(c.topic, "/"), test.pattern, test.pattern, test.scheme
		if verdict, detail := c.judge(); verdict != test.verdict || !strings.Contains(detail, test.detail) {
			t.Errorf("%q against %q: got %q (%s), want %q (%s)", test.pattern, c.topic, verdict, detail, test.verdict, test.detail)
		}
	}
}

func TestOnlyTheClosestNearMissesAreKept(t *testing.T) {
	var r Report
	for range 2 * maxNearMisses {
		r.addNearMiss(Subscription{Verdict: OneLevelOff})
	}
	r.addNearMiss(Subscription{Verdict: LetterCase})
	r.addNearMiss(Subscription{Verdict: core.Blocked})
	if len(r.NearMisses) != maxNearMisses || r.MoreNearMisses != maxNearMisses+2 ||
		r.NearMisses[0].Verdict != core.Blocked || r.NearMisses[1].Verdict != LetterCase {
		t.Errorf("got %+v", r)
	}
}
