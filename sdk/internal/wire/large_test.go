package wire

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

func TestAttachingAndRepeatingChangeNoByte(t *testing.T) {
	large, shared := bytes.Repeat([]byte("prime"), LargeBytes/4), map[string]any{"kind": "a"}
	marked, withLarge := map[string][]byte{"mark": {1}}, map[string]any{"blob": large}
	messages := []*sdk.Message{
		{Properties: shared, Annotations: marked}, {Properties: shared, Annotations: marked, Body: large},
		// These lengths outgrow the room that was left for them, which moves what has been written.
		{Properties: map[string]any{"kind": "b"}, Type: strings.Repeat("x", 1<<15)}, {Properties: withLarge}, {Properties: withLarge, Body: large},
		{Annotations: map[string][]byte{"other": {2}}, Type: strings.Repeat("x", 1<<15)},
	}
	messages = append(messages, messages[len(messages)-1], messages[0])
	var want []byte
	var sizer Sizer
	w := Writer{Attaches: true}
	for _, m := range messages {
		var alone Writer
		alone.Message(queryMessageField, m, m.Body)
		want = append(want, alone.Encoded...)
		w.Message(queryMessageField, m, m.Body)
		if got := sizer.Size(m); got != m.Size() {
			t.Errorf("a message of %d bytes was measured as %d", m.Size(), got)
		}
	}
	var got bytes.Buffer
	if _, err := w.WriteTo(&got); err != nil || !bytes.Equal(got.Bytes(), want) || w.Len() != len(want) {
		t.Errorf("got %d bytes and %v, want %d others", got.Len(), err, len(want))
	}
	for _, attaches := range []bool{false, true} {
		joined := Writer{Encoded: []byte{9}, Attaches: attaches}
		joined.Append(&w)
		got.Reset()
		if _, err := joined.WriteTo(&got); err != nil || !bytes.Equal(got.Bytes()[1:], want) || (len(joined.attached) > 0) != attaches {
			t.Errorf("appending gave %d bytes with %d attachments, and %v", got.Len(), len(joined.attached), err)
		}
	}
	if copied := len(want) - 4*len(large); len(w.Encoded) != copied {
		t.Errorf("%d bytes were copied, want %d", len(w.Encoded), copied)
	}
}

func TestAFrameIsKeptOnlyForAPartThatFillsIt(t *testing.T) {
	for _, test := range []struct {
		frame, part int
		kept        bool
	}{
		{1000, 990, false}, {LargeBytes + 100, LargeBytes, true}, {256<<10 + 100, 256 << 10, true},
		{5<<20 + 100, 5 << 20, true}, {3 * LargeBytes, 2 * LargeBytes, false},
	} {
		frame := Frame{Encoded: *Buffers.Get(test.frame), Keepable: true}
		if part := frame.Keep(frame.Encoded[:test.part]); frame.Kept() != test.kept || (&part[0] == &frame.Encoded[0]) != test.kept {
			t.Errorf("%+v: the frame was kept: %v", test, frame.Kept())
		}
	}
}

func TestValuesCrossAsTheGeneratedCodeReadsThem(t *testing.T) {
	values := [][]byte{{1}, nil, bytes.Repeat([]byte("prime"), LargeBytes), {2}}
	response := &Writer{Attaches: true}
	response.Values(values)
	data, err := Codec{}.Marshal(response)
	var generated pb.GetResponse
	err = errors.Join(err, generated.UnmarshalVT(data.Materialize()))
	got, readErr := ReadValues(nil, &Frame{Encoded: data.Materialize()}, new(pb.GetResponse))
	if err != nil || readErr != nil || !reflect.DeepEqual(got, values) || !slices.EqualFunc(generated.Values, values, bytes.Equal) {
		t.Errorf("got %d and %d values, with the errors %v and %v", len(got), len(generated.Values), readErr, err)
	}
}
