package console_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

func TestListingsComeInPages(t *testing.T) {
	const objects = 230
	var script strings.Builder
	var sends []sdk.Send
	var levels, queues []string
	for i := range objects {
		levels, queues = append(levels, fmt.Sprint("d", i)), append(queues, fmt.Sprintf("Q%03d", i))
		fmt.Fprintf(&script, "DEFINE QLOCAL(%s)\nDEFINE SUB(%[1]s) TOPICSTR('site/%s') DEST(%[1]s)\n", queues[i], levels[i])
		sends = append(sends, retained("site/"+levels[i], ""))
	}
	b, v := start(t, script.String())
	send(t, b, append(sends, sends[200], sends[200], sends[77])...)

	for name, want := range map[string][]string{"topics": levels, "queues": queues, "subscriptions": queues} {
		var got []string
		for len(got) < objects {
			page := ask[listing](v, name, fields{"path": []string{"site"}, "offset": len(got)})
			if page.Total != objects || page.Offset != len(got) || len(page.Rows) != min(50, objects-len(got)) {
				t.Fatalf("%s from %d: %d rows from %d of %d", name, len(got), len(page.Rows), page.Offset, page.Total)
			}
			got = append(got, strings.Fields(page.names())...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: %v", name, got)
		}
		if page := ask[listing](v, name, fields{"path": []string{"site"}, "offset": 1 << 31}); page.Offset != 200 || len(page.Rows) != 30 {
			t.Errorf("%s past the end: %d rows from %d, want the last page", name, len(page.Rows), page.Offset)
		}
		if got := ask[listing](v, name, fields{"path": []string{"site"}, "filter": "229"}).names(); got != want[229] {
			t.Errorf("%s filtered: %q", name, got)
		}
		if got := ask[listing](v, name, fields{"deepest": true}).names(); name != "topics" && !strings.HasPrefix(got, "Q200 Q077 Q000 ") {
			t.Errorf("%s by backlog: %q", name, got)
		}
	}

	displayed := ask[struct {
		Objects []any
		OK, Cut bool
	}](v, "mqsc", "DISPLAY QLOCAL(Q*) ALL")
	if len(displayed.Objects) != 200 || !displayed.OK || !displayed.Cut {
		t.Errorf("DISPLAY gave %d objects, ok %t, cut %t", len(displayed.Objects), displayed.OK, displayed.Cut)
	}
}

func TestBrowsingLeavesTheMessages(t *testing.T) {
	b, v := start(t, "DEFINE QLOCAL(Q)")
	var sends []sdk.Send
	for i := range 45 {
		sends = append(sends, sdk.Send{Queue: "Q", Message: sdk.Message{Body: []byte(strconv.Itoa(i)), Properties: fields{"n": int64(i)}}})
	}
	send(t, b, sends...)
	for _, test := range []struct {
		query fields
		want  string
	}{
		{fields{}, "20 from 0, more: true"},
		{fields{"offset": 20}, "20 from 20, more: true"},
		{fields{"offset": 25}, "20 from 25, more: false"},
		{fields{"selector": "n > 42"}, "2 from 43, more: false"},
	} {
		test.query["queue"] = "Q"
		page := ask[struct {
			Messages []struct{ Body struct{ Text string } }
			More     bool
		}](v, "browse", test.query)
		if got := fmt.Sprintf("%d from %s, more: %t", len(page.Messages), page.Messages[0].Body.Text, page.More); got != test.want {
			t.Errorf("%v: %s, want %s", test.query, got, test.want)
		}
	}
	if depth := b.MQSC("DISPLAY QLOCAL(Q) CURDEPTH")[0]["CURDEPTH"]; depth != "45" {
		t.Errorf("the queue has %s messages left", depth)
	}
}

func TestATestSubscriptionCountsWhatItCannotShow(t *testing.T) {
	const flood = 3000
	b, v := start(t, "")
	_, next := v.open("subscribe", fields{"topic": "flood"})
	send(t, b, slices.Repeat([]sdk.Send{{Message: sdk.Message{Topic: "flood"}}}, flood)...)
	for counted := 0; counted != flood; {
		var arrived struct {
			Messages []any
			Count    int
		}
		l, _ := next()
		if err := json.Unmarshal(l.Reply, &arrived); err != nil || len(arrived.Messages) != min(arrived.Count, 10) {
			t.Fatalf("after %d: %d shown of %d, %v, %+v", counted, len(arrived.Messages), arrived.Count, err, l.Failure)
		}
		counted += arrived.Count
	}
}
