package frame

import "github.com/graftmq/graftmq/transports/amqp/internal/codec"

// A SendMode says whether the sender on a link settles deliveries as it sends them.
type SendMode uint8

// The sender settle modes.
const (
	SendUnsettled SendMode = iota
	SendSettled
	SendMixed
)

// Attach starts one end of a link.
type Attach struct {
	Name     string
	Handle   uint32
	Receiver bool
	SendMode SendMode
	// SettleSecond has the receiver settle only after the sender has.
	SettleSecond         bool
	Source, Target       codec.Value
	InitialDeliveryCount uint32
	// MaxMessageSize is zero for no limit.
	MaxMessageSize uint64
	Desired        []string
	Properties     codec.Value
}

// ReadAttach reads the fields of an attach.
func ReadAttach(v codec.Value) (a Attach, err error) {
	f := v.Fields()
	a.Name = codec.Mandatory(&f, "name", codec.Value.Text)
	a.Handle = codec.Mandatory(&f, "handle", codec.Value.Uint32)
	a.Receiver = codec.Mandatory(&f, "role", codec.Value.Bool)
	a.SendMode = SendMode(min(codec.Default(&f, "snd-settle-mode", codec.Value.Uint32, uint32(SendMixed)), uint32(SendMixed)))
	a.SettleSecond = codec.Optional(&f, "rcv-settle-mode", codec.Value.Uint32) == 1
	a.Source, a.Target = f.Next(), f.Next()
	f.Skip(2) // unsettled, incomplete-unsettled
	a.InitialDeliveryCount = codec.Optional(&f, "initial-delivery-count", codec.Value.Uint32)
	a.MaxMessageSize = codec.Optional(&f, "max-message-size", codec.Value.Uint64)
	f.Skip(1) // offered-capabilities
	a.Desired = codec.Optional(&f, "desired-capabilities", codec.Value.Symbols)
	a.Properties = codec.Optional(&f, "properties", codec.Value.Map)
	return a, checked("attach", &f)
}

func (a Attach) Write(w *codec.Writer) {
	w.List(codec.Attach)
	w.String(a.Name)
	w.Uint(a.Handle)
	w.Bool(a.Receiver)
	w.Ubyte(uint8(a.SendMode))
	if a.SettleSecond {
		w.Ubyte(1)
	} else {
		w.Ubyte(0)
	}
	w.Value(a.Source)
	w.Value(a.Target)
	w.Null()
	w.Null()
	if w.Present(!a.Receiver) {
		w.Uint(a.InitialDeliveryCount)
	}
	if w.Present(a.MaxMessageSize > 0) {
		w.Ulong(a.MaxMessageSize)
	}
	w.Null()
	w.Symbols(a.Desired)
	w.Value(a.Properties)
	w.End()
}

// Detach ends one end of a link, and with Closed its terminus too.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

// ReadDetach reads the fields of a detach.
func ReadDetach(v codec.Value) (d Detach, err error) {
	f := v.Fields()
	d.Handle = codec.Mandatory(&f, "handle", codec.Value.Uint32)
	d.Closed = codec.Optional(&f, "closed", codec.Value.Bool)
	d.Error = codec.Optional(&f, "error", readError)
	return d, checked("detach", &f)
}

func (d Detach) Write(w *codec.Writer) {
	w.List(codec.Detach)
	w.Uint(d.Handle)
	w.Bool(d.Closed)
	d.Error.write(w)
	w.End()
}

// Flow gives a session's window and, with HasHandle, a link's credit. A peer that has not yet seen the other's begin
// or attach leaves out NextIncomingID and DeliveryCount, which then read as zero: where the broker starts both.
type Flow struct {
	NextIncomingID uint32
	IncomingWindow uint32
	NextOutgoingID uint32
	HasHandle      bool
	Handle         uint32
	DeliveryCount  uint32
	HasCredit      bool
	Credit         uint32
	Drain, Echo    bool
	Properties     codec.Value
}

// ReadFlow reads the fields of a flow.
func ReadFlow(v codec.Value) (flow Flow, err error) {
	f := v.Fields()
	flow.NextIncomingID = codec.Optional(&f, "next-incoming-id", codec.Value.Uint32)
	flow.IncomingWindow = codec.Mandatory(&f, "incoming-window", codec.Value.Uint32)
	flow.NextOutgoingID = codec.Mandatory(&f, "next-outgoing-id", codec.Value.Uint32)
	f.Skip(1) // outgoing-window
	flow.HasHandle = f.Present()
	flow.Handle = codec.Optional(&f, "handle", codec.Value.Uint32)
	flow.DeliveryCount = codec.Optional(&f, "delivery-count", codec.Value.Uint32)
	flow.HasCredit = f.Present()
	flow.Credit = codec.Optional(&f, "link-credit", codec.Value.Uint32)
	f.Skip(1) // available
	flow.Drain = codec.Optional(&f, "drain", codec.Value.Bool)
	flow.Echo = codec.Optional(&f, "echo", codec.Value.Bool)
	flow.Properties = codec.Optional(&f, "properties", codec.Value.Map)
	return flow, checked("flow", &f)
}

func (flow Flow) Write(w *codec.Writer) {
	w.List(codec.Flow)
	w.Uint(flow.NextIncomingID)
	w.Uint(flow.IncomingWindow)
	w.Uint(flow.NextOutgoingID)
	w.Uint(outgoingWindow)
	for _, field := range [...]uint32{flow.Handle, flow.DeliveryCount, flow.Credit} {
		if w.Present(flow.HasHandle) {
			w.Uint(field)
		}
	}
	w.Null()
	w.Bool(flow.Drain)
	w.Bool(flow.Echo)
	w.End()
}
