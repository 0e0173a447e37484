package frame

import (
	"slices"

	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// A Terminus is a link's source or target.
type Terminus struct {
	// Kind is Source, Target, Coordinator, or Undescribed for a null.
	Kind    codec.Descriptor
	Address string
	// Durability is AMQP's number for how much of the terminus survives a restart.
	Durability uint32
	// NeverExpires is the expiry policy "never". Under any other the terminus ends with its link.
	NeverExpires bool
	Dynamic      bool
	Capabilities []string

	// The rest is for a source.

	// Copy is the distribution mode "copy".
	Copy           bool
	Filters        codec.Value
	DefaultOutcome State
}

// Has reports whether the terminus has a capability.
func (t Terminus) Has(capability string) bool { return slices.Contains(t.Capabilities, capability) }

// ReadTerminus reads the source or target of an attach.
func ReadTerminus(v codec.Value) (t Terminus, err error) {
	if v.IsNull() {
		return t, nil
	}
	kind, list := v.Described()
	t.Kind = kind
	f := list.Fields()
	switch kind {
	case codec.Coordinator:
	case codec.Source, codec.Target:
		t.Address = codec.Optional(&f, "address", codec.Value.Text)
		t.Durability = codec.Optional(&f, "durable", codec.Value.Uint32)
		t.NeverExpires = codec.Optional(&f, "expiry-policy", codec.Value.Text) == "never"
		f.Skip(1) // timeout
		t.Dynamic = codec.Optional(&f, "dynamic", codec.Value.Bool)
		f.Skip(1) // dynamic-node-properties
	default:
		return t, Errorf(DecodeError, "a terminus is no source, target or coordinator")
	}
	if kind == codec.Source {
		t.Copy = codec.Optional(&f, "distribution-mode", codec.Value.Text) == "copy"
		t.Filters = codec.Optional(&f, "filter", codec.Value.Map)
		t.DefaultOutcome = codec.Optional(&f, "default-outcome", readOutcome)
		f.Skip(1) // outcomes
	}
	t.Capabilities = codec.Optional(&f, "capabilities", codec.Value.Symbols)
	return t, checked("a terminus", &f)
}

var outcomes = []string{"amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"}

// Encode returns the terminus as a field of an attach.
func (t Terminus) Encode() codec.Value {
	var w codec.Writer
	w.List(t.Kind)
	if t.Kind != codec.Coordinator {
		if w.Present(t.Address != "") {
			w.String(t.Address)
		}
		w.Uint(t.Durability)
		if t.NeverExpires {
			w.Symbol("never")
		} else {
			w.Symbol("link-detach")
		}
		w.Null()
		w.Bool(t.Dynamic)
		w.Null()
	}
	if t.Kind == codec.Source {
		if w.Present(t.Copy) {
			w.Symbol("copy")
		}
		w.Value(t.Filters)
		t.DefaultOutcome.write(&w)
		w.Symbols(outcomes)
	}
	w.Symbols(t.Capabilities)
	w.End()
	return w.Bytes
}
