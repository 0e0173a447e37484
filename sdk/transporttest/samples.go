package transporttest

import (
	"errors"

	"github.com/graftmq/graftmq/sdk/internal/jsonl"
)

// A Sample is what a new client writes, without waiting for answers, in order to publish or to subscribe. The
// strings may hold any bytes.
type Sample struct {
	Send string
	// Subscribes says that Send subscribes to Topic: the client must then be sent Body, among other bytes, when the
	// broker delivers it. Otherwise Send publishes Body on Topic.
	Subscribes  bool
	Topic, Body string
	// Confirmation, if the protocol has one, is what a publisher is sent when its message has been accepted,
	// and not otherwise.
	Confirmation string
}

// ReadSamples reads a file with one sample a line. For a binary protocol, write "send_base64" and
// "confirmation_base64".
//
//	{"send": "PUB fruit apple\n", "topic": "fruit", "body": "apple", "confirmation": "OK"}
//	{"send": "SUB fruit\n", "subscribes": true, "topic": "fruit", "body": "apple"}
func ReadSamples(path string) ([]Sample, error) { return jsonl.Read(path, sampleLine.sample) }

type sampleLine struct {
	Sample
	BinarySend         []byte `json:"send_base64"`
	BinaryConfirmation []byte `json:"confirmation_base64"`
}

func (l sampleLine) sample() (Sample, error) {
	l.Send += string(l.BinarySend)
	l.Confirmation += string(l.BinaryConfirmation)
	if l.Send == "" || l.Topic == "" || l.Body == "" {
		return Sample{}, errors.New(`a sample needs "send", "topic" and "body"`)
	}
	return l.Sample, nil
}
