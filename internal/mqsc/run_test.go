package mqsc

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

const script = `# heading
DEFINE QL(A) +
  REPLACE
DISPLAY QL(A)
DISPLAY QL(*)
DELETE QL(B)
DELETE QL(
end
DELETE QL(A)
`

func canned(_ context.Context, text string, reply func(sdk.Reply) error) error {
	display := func(object ...sdk.Attribute) error {
		return reply(sdk.Reply{OK: true, ID: "AMQ8409I", Message: "Display Queue details.", Objects: [][]sdk.Attribute{object}})
	}
	switch text {
	case "DEFINE QL(A) REPLACE":
		return reply(sdk.Reply{OK: true, ID: "AMQ8006I", Message: "Created.", Warnings: []string{"a < b"}})
	case "DISPLAY QL(A)":
		return display(sdk.Attribute{Key: "QUEUE", Value: "A"}, sdk.Attribute{Key: "SHARE", Value: "NOSHARE", Bare: true},
			sdk.Attribute{Key: "BOQNAME"}, sdk.Attribute{Key: "DESCR", Value: "far too wide for one column\nof two"})
	case "DISPLAY QL(*)":
		return errors.Join(display(sdk.Attribute{Key: "QUEUE", Value: "A"}), display(sdk.Attribute{Key: "QUEUE", Value: "C"}))
	case "DELETE QL(B)":
		return reply(sdk.Reply{ID: "AMQ8147E", Reason: sdk.ReasonUnknownObject, Message: "B not found."})
	}
	return sdk.ReasonConnectionBroken
}

func TestTranscript(t *testing.T) {
	var out strings.Builder
	tally, err := Run(t.Context(), Statements(strings.NewReader(script)), canned, NewTranscript(&out, strings.Clone))
	const want = `Warning: line 1: skipped a line that starts with #; an MQSC comment starts with *
     1 : DEFINE QL(A) REPLACE
AMQ8006I: Created.
Warning: line 2: a < b
     2 : DISPLAY QL(A)
AMQ8409I: Display Queue details.
   QUEUE(A)                                NOSHARE
   BOQNAME( )
   DESCR(far too wide for one column.of two)
     3 : DISPLAY QL(*)
AMQ8409I: Display Queue details.
   QUEUE(A)
AMQ8409I: Display Queue details.
   QUEUE(C)
     4 : DELETE QL(B)
AMQ8147E: line 6: MQRC_UNKNOWN_OBJECT_NAME (2085): B not found.
     5 : DELETE QL(
AMQ8405I: line 7: Syntax error at column 8: the parenthesis after QL is never closed
5 MQSC commands read.
One command has a syntax error.
One valid MQSC command could not be processed.
`
	if got := out.String() + tally.String(); err != nil || got != want || tally.OK() {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestJSON(t *testing.T) {
	var out, notes strings.Builder
	_, err := Run(t.Context(), Statements(strings.NewReader(script)), canned, NewJSON(&out, &notes))
	const want = `{"line":2,"ok":true,"id":"AMQ8006I","reason":0,"message":"Created.","warnings":["a < b"],"objects":[]}
{"line":4,"ok":true,"id":"AMQ8409I","reason":0,"message":"Display Queue details.","warnings":[],"objects":[{"QUEUE":"A","SHARE":"NOSHARE","BOQNAME":"","DESCR":"far too wide for one column\nof two"}]}
{"line":5,"objects":[{"QUEUE":"A"},{"QUEUE":"C"}],"ok":true,"id":"AMQ8409I","reason":0,"message":"Display Queue details.","warnings":[]}
{"line":6,"ok":false,"id":"AMQ8147E","reason":2085,"message":"B not found.","warnings":[],"objects":[]}
{"line":7,"ok":false,"id":"AMQ8405I","reason":3008,"message":"Syntax error at column 8: the parenthesis after QL is never closed","warnings":[],"objects":[]}
`
	if err != nil || out.String() != want || !strings.Contains(notes.String(), "line 1") {
		t.Errorf("got %v, notes %q and\n%s", err, notes.String(), out.String())
	}
}

func TestLostConnectionStopsTheScript(t *testing.T) {
	var out strings.Builder
	tally, err := Run(t.Context(), Statements(strings.NewReader("\nPING QMGR\nDELETE QL(B)")), canned, NewJSON(&out, &out))
	if !errors.Is(err, sdk.ReasonConnectionBroken) || !strings.HasPrefix(err.Error(), "line 2: ") || tally != (Tally{Read: 1, Failed: 1}) {
		t.Errorf("got %+v, %v", tally, err)
	}
	if got := out.String(); !strings.Contains(got, `"ok":false`) || !strings.HasSuffix(got, "}\n") {
		t.Errorf("the interrupted command was reported as %s", got)
	}
}

func TestSummaryLines(t *testing.T) {
	for tally, want := range map[Tally]string{
		{}:        "No MQSC commands read.\nNo commands have a syntax error.\nAll valid MQSC commands were processed.\n",
		{1, 0, 0}: "One MQSC command read.\nNo commands have a syntax error.\nAll valid MQSC commands were processed.\n",
		{5, 2, 3}: "5 MQSC commands read.\n2 commands have a syntax error.\n3 valid MQSC commands could not be processed.\n",
	} {
		if got := tally.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
