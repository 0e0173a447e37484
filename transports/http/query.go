package rest

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A query hands out a request's parameters, and keeps the first fault for check.
type query struct {
	values url.Values
	asked  []string
	fault  error
}

func (q *query) fail(format string, args ...any) {
	q.fault = cmp.Or(q.fault, sdk.Errorf(sdk.ReasonOptionsError, format, args...))
}

func (q *query) text(name string) string {
	q.asked = append(q.asked, name)
	if len(q.values[name]) > 1 {
		q.fail("the parameter %s is given twice", name)
	}
	return q.values.Get(name)
}

func (q *query) number(name string, absent, low, high int) int {
	text := q.text(name)
	if text == "" {
		return absent
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < low || n > high {
		q.fail("the parameter %s is %.60q; it must be a whole number from %d to %d", name, text, low, high)
	}
	return n
}

// choice returns the first of the words if the parameter is absent.
func (q *query) choice(name string, words ...string) string {
	word := cmp.Or(q.text(name), words[0])
	if !slices.Contains(words, word) {
		q.fail("the parameter %s is %.60q; it must be %s", name, word, strings.Join(words, " or "))
	}
	return word
}

// since takes a space for the plus sign of a time zone, which it becomes unless the client has escaped it.
func (q *query) since() (since time.Time) {
	if text := q.text("since"); text != "" {
		var err error
		since, err = sdk.ParseSince(strings.ReplaceAll(text, " ", "+"), time.Now())
		q.fault = cmp.Or(q.fault, err)
	}
	return since
}

// id refuses an empty value, or a script's unset variable would match any message.
func (q *query) id(name string, parse func(string) ([]byte, error)) []byte {
	text := q.text(name)
	if text == "" && q.values.Has(name) {
		q.fail("the parameter %s is empty; leave it out to match any message", name)
	}
	id, err := parse(text)
	if err != nil {
		q.fail("the parameter %s: %v", name, err)
	}
	return id
}

// check also refuses a parameter that nobody asked for: a misspelt correlationId would take another's message.
func (q *query) check() error {
	for _, name := range slices.Sorted(maps.Keys(q.values)) {
		if !slices.Contains(q.asked, name) {
			q.fail("there is no parameter %.60q; this route takes %s", name, cmp.Or(strings.Join(q.asked, ", "), "none"))
		}
	}
	return q.fault
}
