package core

import (
	"errors"

	"github.com/graftmq/graftmq/sdk"
)

func appendTransit(buf []byte, t *Transit) []byte {
	if buf = appendFlag(buf, t != nil); t == nil {
		return buf
	}
	buf = appendNames(appendText(appendText(buf, t.Broker), t.Queue), t.Passed)
	if buf = appendFlag(buf, t.Choice != nil); t.Choice != nil {
		buf = appendNames(appendNumber(appendText(buf, t.Choice.Scope), t.Choice.Producer), t.Choice.Refused)
	}
	return appendText(buf, t.Route)
}

func appendNames(buf []byte, names []string) []byte {
	buf = appendNumber(buf, len(names))
	for _, name := range names {
		buf = appendText(buf, name)
	}
	return buf
}

func (d *decoder) names() (names []string) {
	for range d.count() {
		names = append(names, d.text())
	}
	return names
}

func (d *decoder) transit() *Transit {
	if !d.flag() {
		return nil
	}
	t := &Transit{Broker: d.text(), Queue: d.text(), Passed: d.names()}
	if d.flag() {
		t.Choice = &Choice{Scope: d.text(), Producer: d.number(), Refused: d.names()}
	}
	t.Route = d.text()
	return t
}

// A Parcel is a message between brokers. Transit is nil for one that got on a transmission queue without a header.
type Parcel struct {
	Message *sdk.Message
	Transit *Transit
}

// Append adds the form in which the parcel travels to buf.
func (p Parcel) Append(buf []byte) []byte {
	return appendMessage(appendFlag(appendTransit(buf, p.Transit), p.Message.Retained), p.Message)
}

// DecodeParcel undoes [Parcel.Append]. The message shares memory with data.
func DecodeParcel(data []byte) (Parcel, error) {
	d := decoder{rest: data}
	header, retained := d.transit(), d.flag()
	m, err := decodeMessage(nil, d.rest)
	if err != nil {
		return Parcel{}, errors.New("a message cannot be read")
	}
	m.Retained = retained
	return Parcel{m, header}, nil
}

func (s *outbound) doubtKey(d doubt) []byte {
	return appendNumber(digestKey([]byte{keyDoubt}, s.Queue), d.last.Sequence)
}

func encodeDoubt(transmissionQueue string, d doubt) []byte {
	buf := appendText(make([]byte, 0, 96+8*len(d.positions)), transmissionQueue)
	buf = appendNumber(appendNumber(appendNumber(buf, d.last.Sequence), d.last.Token), len(d.positions))
	for _, p := range d.positions {
		buf = appendNumber(appendNumber(buf, p.lane), p.sequence)
	}
	return buf
}

func decodeDoubt(key, value []byte) (transmissionQueue string, _ doubt, _ error) {
	d := decoder{rest: value}
	transmissionQueue = d.text()
	batch := doubt{last: Mark{Sequence: d.number(), Token: d.number()}}
	for range d.count() {
		batch.positions = append(batch.positions, position{d.number(), d.number()})
	}
	return transmissionQueue, batch, d.finish(key)
}
