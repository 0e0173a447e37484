package frame

import "github.com/graftmq/graftmq/transports/amqp/internal/codec"

// Mechanisms are the ways to log in that a server offers, the best first.
type Mechanisms []string

func (m Mechanisms) Write(w *codec.Writer) {
	w.List(codec.SASLMechanisms)
	w.Symbols(m)
	w.End()
}

// ReadInit reads the fields of a sasl-init.
func ReadInit(v codec.Value) (mechanism string, response []byte, err error) {
	f := v.Fields()
	mechanism = codec.Mandatory(&f, "mechanism", codec.Value.Text)
	response = codec.Optional(&f, "initial-response", codec.Value.Binary)
	return mechanism, response, checked("sasl-init", &f)
}

// EmptyChallenge asks for the response that a sasl-init left out.
type EmptyChallenge struct{}

func (EmptyChallenge) Write(w *codec.Writer) {
	w.List(codec.SASLChallenge)
	w.Binary(nil)
	w.End()
}

// ReadResponse reads the field of a sasl-response.
func ReadResponse(v codec.Value) ([]byte, error) {
	f := v.Fields()
	response := codec.Mandatory(&f, "response", codec.Value.Binary)
	return response, checked("sasl-response", &f)
}

// A LoginOutcome ends the SASL layer.
type LoginOutcome uint8

// The outcomes of a login.
const (
	LoginAccepted LoginOutcome = 0
	LoginRefused  LoginOutcome = 1
)

func (o LoginOutcome) Write(w *codec.Writer) {
	w.List(codec.SASLOutcome)
	w.Ubyte(uint8(o))
	w.End()
}
