package console

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func TestTicketsAreBounded(t *testing.T) {
	var all tickets
	now := time.Now()
	valid := func(ticket string, at time.Time) bool {
		l, valid := all.redeem(ticket, at)
		return valid && l.password == "secret"
	}
	other, first := all.issue(login{user: "bob", owner: "bob", password: "secret"}, now), all.issue(login{user: "ann", owner: "ann", password: "secret"}, now)
	if !valid(first, now.Add(ticketLife-1)) || valid(first, now.Add(ticketLife)) || valid("made up", now) {
		t.Error("a ticket is valid just until it expires")
	}
	for i := range ticketsPerUser {
		all.issue(login{user: "ann", owner: "ann", password: "secret"}, now.Add(time.Duration(i+1)))
	}
	if valid(first, now) || !valid(other, now) || len(all.byHash) != ticketsPerUser+1 {
		t.Errorf("a user's logins push out only its own oldest; %d tickets are kept", len(all.byHash))
	}
}

func TestAnInvitationIsGoodOnceAndBriefly(t *testing.T) {
	var all invitations
	now := time.Now()
	prompt, late := all.issue(now), all.issue(now)
	if !all.redeem(prompt, now.Add(invitationLife-1)) {
		t.Error("a new invitation was refused")
	}
	if all.redeem(prompt, now) || all.redeem(late, now.Add(invitationLife)) || all.redeem("made up", now) {
		t.Error("an invitation that was used, late or made up was accepted")
	}
}

func TestBodies(t *testing.T) {
	for content, want := range map[string]body{
		"":         {},
		"abcd":     {Text: "abcd", Bytes: 4},
		"abc€":     {Text: "abc", Bytes: 6, Cut: true},
		"\xff\x00": {Text: "ff 00", Binary: true, Bytes: 2},
	} {
		if got := bodyOf([]byte(content), 4); got != want {
			t.Errorf("%q: got %+v, want %+v", content, got, want)
		}
	}
}

func TestPropertiesSurviveJSON(t *testing.T) {
	encoded, err := json.Marshal(messageOf(&sdk.Message{Properties: map[string]any{"big": int64(math.MaxInt64), "nan": math.NaN(), "raw": []byte{1, 171}}}))
	const want = `[{"name":"big","value":"9223372036854775807","type":"int"},{"name":"nan","value":"NaN","type":"float"},{"name":"raw","value":"01 ab","type":"bytes"}]`
	if err != nil || !strings.Contains(string(encoded), want) {
		t.Errorf("got %s, %v", encoded, err)
	}
}
