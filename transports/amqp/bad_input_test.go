package amqp_test

import (
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
)

func onChannel(channel uint16, performative frame.Performative) string {
	var w codec.Writer
	frame.Append(&w, frame.AMQP, channel, performative, nil)
	return string(w.Bytes)
}

func TestABadFrameClosesOnlyItsConnection(t *testing.T) {
	r := start(t, brokertest.Options{})
	bystander := r.session()
	sender := encode(frame.Attach{Target: target("Q")})
	var tooManyLinks strings.Builder
	for handle := range uint32(4096) {
		tooManyLinks.WriteString(encode(frame.Attach{Handle: handle, Target: source("refused")}))
	}
	tooManyLinks.WriteString(onChannel(1, frame.Begin{}) + onChannel(1, frame.Attach{}))

	for name, c := range map[string]struct {
		frames string
		want   frame.Condition
	}{
		"4 GiB":               {"\xff\xff\xff\xff\x02\x00\x00\x00", frame.FramingError},
		"shorter than itself": {"\x00\x00\x00\x04\x02\x00\x00\x00", frame.FramingError},
		"body past its end":   {"\x00\x00\x00\x08\x09\x00\x00\x00", frame.FramingError},
		"SASL after open":     {"\x00\x00\x00\x08\x02\x01\x00\x00", frame.FramingError},
		"no performative":     {"\x00\x00\x00\x09\x02\x00\x00\x00\x40", frame.DecodeError},
		"a list of billions":  {"\x00\x00\x00\x14\x02\x00\x00\x00\x00\x53\x12\xd0\x00\x00\x00\x04\xff\xff\xff\xff", frame.DecodeError},
		"deep nesting":        {"\x00\x00\x01\x08\x02\x00\x00\x00" + strings.Repeat("\x00", 256), frame.DecodeError},
		"a missing field":     {"\x00\x00\x00\x0c\x02\x00\x00\x00\x00\x53\x12\x45", frame.DecodeError},
		"a second open":       {encode(plainOpen), frame.IllegalState},
		"a second begin":      {encode(frame.Begin{}), frame.IllegalState},
		"no session":          {onChannel(5, frame.Flow{}), frame.IllegalState},
		"over channel-max":    {onChannel(1024, frame.Begin{}), frame.FramingError},
		"over handle-max":     {encode(frame.Attach{Handle: 4096}), frame.FramingError},
		"too many links":      {tooManyLinks.String(), frame.ResourceLimitExceeded},
		"a handle twice":      {sender + sender, frame.HandleInUse},
		"no link":             {encode(frame.Transfer{}), frame.UnattachedHandle},
		"mixed deliveries":    {sender + encode(frame.Transfer{More: true}, frame.Transfer{ID: 1}), frame.IllegalState},
	} {
		t.Log(name)
		p := r.peer()
		p.write(c.frames)
		p.closed(c.want)
	}
	r.send(bystander, "Q", "still here")
}

func TestAnAnswerMustFitTheClientsFrames(t *testing.T) {
	r := start(t, brokertest.Options{})
	p := r.peerWith(frame.Open{MaxFrameSize: frame.MinMaxSize}, 1)
	p.attach(frame.Attach{Target: target("topic://" + strings.Repeat("é", 10_000))})
	r.equal(await(p, codec.Detach, frame.ReadDetach).Error.Condition, frame.NotFound)
	p.write(encode(frame.Attach{Handle: 1, Name: strings.Repeat("n", 600), Target: target("Q")}))
	p.closed(frame.FrameSizeTooSmall)
}

func TestAnEndlessMessageLosesItsLink(t *testing.T) {
	r := start(t, brokertest.Options{MQSC: "ALTER QMGR MAXMSGL(32768)"})
	p := r.peer()
	limit := p.attach(frame.Attach{Target: target("Q")}).MaxMessageSize
	const part = 60_000
	p.write(strings.Repeat(transfer(frame.Transfer{More: true}, make([]byte, part)), int(limit/part)+5))
	r.equal(await(p, codec.Detach, frame.ReadDetach).Error.Condition, frame.MessageSizeExceeded)
	p.attach(frame.Attach{Handle: 1, Target: target("Q")})
	p.rejected(p.deliver(1, "", []byte("junk")), frame.DecodeError, "malformed")
	r.equal(p.deliver(1, "", data("fine")), accepted)
}

func TestUnfinishedMessagesHaveALimitTogether(t *testing.T) {
	r := start(t, brokertest.Options{})
	p := r.peer()
	const part, parts, links = 60_000, 70, 18 // Each message is within MAXMSGL, and all are just over 69 MiB.
	for handle := range uint32(links) {
		p.write(encode(frame.Attach{Handle: handle, Target: target("Q")}) +
			strings.Repeat(transfer(frame.Transfer{Handle: handle, ID: handle, More: true}, make([]byte, part)), parts))
	}
	r.equal(strings.HasPrefix(p.closed(frame.ResourceLimitExceeded), "unfinished messages"), true)
}

// Whatever a client does, short of accepting or rejecting them, the messages of a queue are all there when it has gone.
func TestRandomConversationsLoseNothing(t *testing.T) {
	const count = 30
	r := start(t, brokertest.Options{})
	r.fill(count, strings.Repeat("x", 700))
	for seed := range uint64(60) {
		p := r.peerWith(frame.Open{MaxFrameSize: frame.MinMaxSize}, 3)
		var reading sync.WaitGroup
		reading.Go(func() { _, _ = io.Copy(io.Discard, p.socket) })
		converse(rand.New(rand.NewPCG(seed, 0)), p.socket)
		reading.Wait()
	}
	r.equal(len(r.native("Q", count)), count)
	r.equal(r.depth("Q"), "0")
}

// converse writes frames that are in order as to handles, and otherwise at random. The broker may hang up on them.
func converse(random *rand.Rand, socket io.Writer) {
	states := []frame.State{{}, {Outcome: codec.Released}, {Outcome: codec.Modified, Failed: true}, {Outcome: codec.Released, Transaction: "1"}}
	roles := []frame.Attach{
		{Target: frame.Terminus{Kind: codec.Coordinator}.Encode()}, {Target: target("t")}, {Receiver: true, Source: source("Q")},
		{Receiver: true, Source: source("Q")}, {Receiver: true, Source: source("t"), SendMode: frame.SendSettled},
	}
	payloads := [][]byte{data("x"), command(codec.Declare, "", false), command(codec.Discharge, "1", false), command(codec.Discharge, "1", true)}
	attached := map[uint32]bool{}
	for id := range uint32(200) {
		handle, coin := random.Uint32N(uint32(len(roles))), random.IntN(2) == 0
		var frames string
		switch role, action := roles[handle], random.IntN(12); {
		case !attached[handle]:
			role.Handle, attached[handle] = handle, true
			frames = encode(role)
		case action == 0:
			frames, attached[handle] = encode(frame.Detach{Handle: handle, Closed: coin}), false
		case !role.Receiver:
			frames = transfer(frame.Transfer{Handle: handle, ID: id, State: states[random.IntN(len(states))]}, payloads[random.IntN(len(payloads))])
		case action < 8:
			frames = encode(frame.Flow{IncomingWindow: id, HasHandle: true, Handle: handle, Credit: random.Uint32N(40), Drain: coin})
		default:
			first := random.Uint32N(id/4 + 1)
			frames = encode(frame.Disposition{Receiver: true, First: first, Last: first + 3, Settled: coin, State: states[random.IntN(len(states))]})
		}
		_, _ = io.WriteString(socket, frames)
	}
	_, _ = io.WriteString(socket, encode(frame.Close{}))
}
