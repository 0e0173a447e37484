package frame

import (
	"math"
	"time"

	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// Open starts a connection.
type Open struct {
	ContainerID string
	// Hostname is only read.
	Hostname         string
	MaxFrameSize     uint32
	ChannelMax       uint16
	IdleTimeout      time.Duration
	Offered, Desired []string
	Properties       codec.Value
}

// ReadOpen reads the fields of an open.
func ReadOpen(v codec.Value) (o Open, err error) {
	f := v.Fields()
	o.ContainerID = codec.Mandatory(&f, "container-id", codec.Value.Text)
	o.Hostname, _ = f.Next().Text()
	o.MaxFrameSize = codec.Default(&f, "max-frame-size", codec.Value.Uint32, math.MaxUint32)
	o.ChannelMax = uint16(codec.Default(&f, "channel-max", codec.Value.Uint32, math.MaxUint16))
	o.IdleTimeout = time.Duration(codec.Optional(&f, "idle-time-out", codec.Value.Uint32)) * time.Millisecond
	f.Skip(2) // locales
	o.Offered = codec.Optional(&f, "offered-capabilities", codec.Value.Symbols)
	o.Desired = codec.Optional(&f, "desired-capabilities", codec.Value.Symbols)
	o.Properties = codec.Optional(&f, "properties", codec.Value.Map)
	return o, checked("open", &f)
}

func (o Open) Write(w *codec.Writer) {
	w.List(codec.Open)
	w.String(o.ContainerID)
	w.Null()
	w.Uint(o.MaxFrameSize)
	w.Ushort(o.ChannelMax)
	w.Uint(uint32(o.IdleTimeout.Milliseconds()))
	w.Null()
	w.Null()
	w.Symbols(o.Offered)
	w.Symbols(o.Desired)
	w.Value(o.Properties)
	w.End()
}

// Close ends a connection.
type Close struct{ Error *Error }

// ReadClose reads the fields of a close.
func ReadClose(v codec.Value) (Close, error) {
	f := v.Fields()
	c := Close{codec.Optional(&f, "error", readError)}
	return c, checked("close", &f)
}

func (c Close) Write(w *codec.Writer) {
	w.List(codec.Close)
	c.Error.write(w)
	w.End()
}

// Begin starts a session.
type Begin struct {
	// Answers marks the answer to a begin on RemoteChannel.
	Answers        bool
	RemoteChannel  uint16
	NextOutgoingID uint32
	IncomingWindow uint32
	HandleMax      uint32
}

// outgoingWindow says that a sender sets itself no limit. It is the most that peers with signed integers can read.
const outgoingWindow = math.MaxInt32

// ReadBegin reads the fields of a begin.
func ReadBegin(v codec.Value) (b Begin, err error) {
	f := v.Fields()
	b.Answers = f.Present()
	b.RemoteChannel = uint16(codec.Optional(&f, "remote-channel", codec.Value.Uint32))
	b.NextOutgoingID = codec.Mandatory(&f, "next-outgoing-id", codec.Value.Uint32)
	b.IncomingWindow = codec.Mandatory(&f, "incoming-window", codec.Value.Uint32)
	f.Skip(1) // outgoing-window
	b.HandleMax = codec.Default(&f, "handle-max", codec.Value.Uint32, math.MaxUint32)
	return b, checked("begin", &f)
}

func (b Begin) Write(w *codec.Writer) {
	w.List(codec.Begin)
	if w.Present(b.Answers) {
		w.Ushort(b.RemoteChannel)
	}
	w.Uint(b.NextOutgoingID)
	w.Uint(b.IncomingWindow)
	w.Uint(outgoingWindow)
	w.Uint(b.HandleMax)
	w.End()
}

// End ends a session.
type End struct{}

func (End) Write(w *codec.Writer) {
	w.List(codec.End)
	w.End()
}
