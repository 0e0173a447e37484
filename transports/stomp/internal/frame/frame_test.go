package frame

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// readAll returns the frames before the first error, and that error.
func readAll(in io.Reader, version Version, maxBytes int) (frames []Frame, err error) {
	r := NewReader(in, maxBytes)
	r.Version, r.MaxBodyBytes = version, maxBytes
	for {
		if err := r.Await(); err != nil {
			return frames, err
		}
		f, err := r.Read()
		if err != nil {
			return frames, err
		}
		frames = append(frames, Frame{f.Command, slices.Clone(f.Headers), f.Body})
	}
}

func equal(a, b Frame) bool {
	return a.Command == b.Command && slices.Equal(a.Headers, b.Headers) && bytes.Equal(a.Body, b.Body)
}

func TestRead(t *testing.T) {
	for _, test := range []struct {
		version Version
		wire    string
		want    Frame
	}{
		{V12, "\n\r\nSEND\r\na: b \r\n\r\nbody\r\n\x00\n", Frame{"SEND", []Header{{"a", " b "}}, []byte("body\r\n")}},
		{V12, "SEND\na\\cb:\\n\\r\\\\\\c\n\n\x00", Frame{"SEND", []Header{{"a:b", "\n\r\\:"}}, nil}},
		{V12, "SEND\ncontent-length:2\ncontent-length:9\n\n\x00\x00\x00", Frame{"SEND", []Header{{"content-length", "2"}, {"content-length", "9"}}, []byte{0, 0}}},
		{V12, "SEND\nat:12:30\nkg:int:7\nkind:int\n\n\x00", Frame{"SEND", []Header{{"at", "12:30"}, {"kg:int", "7"}, {"kind", "int"}}, nil}},
		{V12, "CONNECT\npasscode:int:\\t\n\n\x00", Frame{"CONNECT", []Header{{"passcode", `int:\t`}}, nil}},
		{V11, "ACK\na:b\r\n\n\x00", Frame{"ACK", []Header{{"a", "b\r"}}, nil}},
		{V11, "UNSUBSCRIBE\r\na:b\r\n\r\n\x00", Frame{"UNSUBSCRIBE", []Header{{"a", "b"}}, nil}},
	} {
		got, err := readAll(strings.NewReader(test.wire), test.version, 100)
		if len(got) != 1 || !equal(got[0], test.want) {
			t.Errorf("%q: got %q and %v, want %q", test.wire, got, err, test.want)
		}
	}
}

func TestAClaimedLengthAllocatesNothing(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readAll(strings.NewReader("SEND\ncontent-length:100000000\n\nx"), V12, 100<<20)
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err != io.EOF || took > 1<<20 { //nolint:errorlint // It is the reader's own.
		t.Errorf("got %v after allocating %d bytes", err, took)
	}
}

func TestAnyHeaderSurvivesTheWire(t *testing.T) {
	text := func(least int) *rapid.Generator[string] {
		return rapid.StringOfN(rapid.RuneFrom([]rune("int:\\\n\r cé")), least, 12, -1)
	}
	rapid.Check(t, func(t *rapid.T) {
		version := rapid.SampledFrom([]Version{V11, V12}).Draw(t, "version")
		f := Frame{Command: "SEND", Headers: []Header{{text(1).Draw(t, "name"), text(0).Draw(t, "value")}}}
		f.Body = bytes.Repeat([]byte("\n"), rapid.IntRange(0, 3*bufferBytes).Draw(t, "length"))
		if got, err := readAll(bytes.NewReader(f.Append(nil, version)), version, 1<<20); len(got) != 1 || !equal(got[0], f) {
			t.Fatalf("got %.100q and %v", got, err)
		}
	})
}

// FuzzRead checks that frames keep to the limits, do not depend on how the bytes arrive, and can be written back.
func FuzzRead(f *testing.F) {
	f.Add([]byte("CONNECT\r\naccept-version:1.2\r\n\r\n\x00\nSEND\ndestination:/queue/a\\cb\nkg:int:7\n\nbody\x00"), false)
	f.Add([]byte("SEND\ncontent-length:3\n\n\x00\x00\x00\x00ACK\nmessage-id:1\r\n\n\x00"), true)
	f.Fuzz(func(t *testing.T, wire []byte, old bool) {
		const limit = 200
		version := V12
		if old {
			version = V11
		}
		frames, err := readAll(bytes.NewReader(wire), version, limit)
		dribbled, dribbledErr := readAll(iotest.OneByteReader(bytes.NewReader(wire)), version, limit)
		if !slices.EqualFunc(frames, dribbled, equal) || err.Error() != dribbledErr.Error() {
			t.Fatalf("whole: %q, %v; byte by byte: %q, %v", frames, err, dribbled, dribbledErr)
		}
		for _, frame := range frames {
			if len(frame.Body) > limit {
				t.Fatalf("the body has %d bytes", len(frame.Body))
			}
			if again, err := readAll(bytes.NewReader(frame.Append(nil, version)), version, 4*limit); frame.escaped() && (len(again) != 1 || !equal(again[0], frame)) {
				t.Fatalf("%q came back as %q, %v", frame, again, err)
			}
		}
	})
}
