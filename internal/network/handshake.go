package network

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/network/channel"
	"github.com/graftmq/graftmq/internal/network/link"
	"github.com/graftmq/graftmq/sdk"
)

const (
	protocolVersion = 1
	// handshakeTimeout is how long either end waits for the other's first frame.
	handshakeTimeout = 10 * time.Second
)

// A hello opens every connection. With neither Queue nor Call it is a ping.
type hello struct {
	Version int    `json:"Version"`
	Broker  string `json:"Broker"`
	ID      string `json:"ID"`
	Run     string `json:"Run,omitempty"`
	Channel string `json:"Channel"`
	Type    Type   `json:"Type"`
	Cluster string `json:"Cluster,omitempty"`
	// To, if set, is the only broker that may answer.
	To string `json:"To,omitempty"`

	// Queue is the transmission queue whose messages follow.
	Queue string `json:"Queue,omitempty"`

	// Call names a handler at For, or at whoever answers if that is empty.
	Call string `json:"Call,omitempty"`
	For  string `json:"For,omitempty"`
	// Passed has the brokers that the call left before this one, and FirstID the ID of the first.
	Passed  []string `json:"Passed,omitempty"`
	FirstID string   `json:"FirstID,omitempty"`
}

// A welcome answers a hello.
type welcome struct {
	Broker  string     `json:"Broker"`
	Refusal *sdk.Error `json:"Refusal,omitempty"`
	// Position is for messages, and Callee for a call or a ping.
	Position channel.Position `json:"Position,omitzero"`
	Callee   callee           `json:"Callee,omitzero"`
}

type callee struct {
	Name string   `json:"Name"`
	ID   string   `json:"ID"`
	Run  string   `json:"Run,omitempty"`
	Via  []string `json:"Via,omitempty"`
}

// A positionReply is the sender's reply to a Position.
type positionReply struct {
	Refusal *sdk.Error `json:"Refusal,omitempty"`
}

func sendJSON(conn link.Conn, value any) error {
	frame, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return conn.Send(frame)
}

func receiveJSON(conn link.Conn, value any) error {
	frame, err := conn.Receive()
	if err != nil {
		return err
	}
	return json.Unmarshal(frame, value)
}

// receiveHandshake closes the connection if the other end takes too long.
func receiveHandshake(conn link.Conn, value any) error {
	timeout := time.AfterFunc(handshakeTimeout, conn.Close)
	err := receiveJSON(conn, value)
	if !timeout.Stop() {
		return fmt.Errorf("no answer in %v", handshakeTimeout)
	}
	return err
}

// connect tries a route's addresses until a broker has proved itself and welcomed this one. The caller ends ctx when
// it is done. The error is ReasonBrokerUnavailable if none could be reached.
func (n *Node) connect(ctx context.Context, r route, h hello, traffic link.Traffic) (link.Conn, welcome, error) {
	addresses, err := n.addressesOf(r)
	if err != nil {
		return nil, welcome{}, err
	}
	h.Version, h.Broker, h.ID, h.Run = protocolVersion, n.Name(), n.id, n.run
	h.Channel, h.Type, h.Cluster = r.channel, r.kind, r.cluster
	h.To = cmp.Or(r.member, channel.ExpectedPeer(n.table.SenderState(r.queue)))

	dialled, hangUps := n.dialAll(ctx, addresses, traffic)
	defer func() {
		for _, hangUp := range hangUps {
			hangUp()
		}
	}()
	var refusal error
	unreachable := make([]string, len(addresses))
	for range addresses {
		d := <-dialled
		if d.err == nil {
			var answer welcome
			if answer, d.err = handshake(d.conn, r, h); d.err == nil {
				hangUps = slices.Delete(hangUps, d.index, d.index+1)
				return d.conn, answer, nil
			}
		}
		unreachable[d.index] = addresses[d.index] + ": " + detailOf(d.err)
		if reason := sdk.ReasonOf(d.err); reason != sdk.ReasonUnexpected && refusal == nil {
			refusal = sdk.Errorf(reason, "%s", unreachable[d.index])
		}
	}
	return nil, welcome{}, cmp.Or(context.Cause(ctx), refusal, sdk.Errorf(sdk.ReasonBrokerUnavailable, "cannot reach %s", strings.Join(unreachable, "; nor ")))
}

type dialing struct {
	index int
	conn  link.Conn
	err   error
}

// dialAll gives each address a head start on the next, so that a host that hangs holds up none of the others.
func (n *Node) dialAll(ctx context.Context, addresses []string, traffic link.Traffic) (_ <-chan dialing, hangUps []context.CancelFunc) {
	const headStart = 200 * time.Millisecond
	dialled := make(chan dialing, len(addresses))
	for i, address := range addresses {
		ctx, hangUp := context.WithCancel(ctx)
		hangUps = append(hangUps, hangUp)
		go func() {
			select {
			case <-time.After(time.Duration(i) * headStart):
				conn, err := n.options.Dialer.Dial(ctx, address, traffic)
				dialled <- dialing{i, conn, err}
			case <-ctx.Done():
				dialled <- dialing{i, nil, ctx.Err()}
			}
		}()
	}
	return dialled, hangUps
}

func (n *Node) addressesOf(r route) ([]string, error) {
	switch {
	case n.options.Dialer == nil:
		return nil, sdk.Errorf(sdk.ReasonChannelUnavailable, "broker %s makes no connections", n.Name())
	case r.connName == "" && r.member != "":
		return nil, sdk.Errorf(sdk.ReasonUnknownRemoteBroker, "%s is not known as a member of any cluster of %s, so its messages wait on %s", r.member, n.Name(), r.queue)
	case r.connName == "":
		return nil, sdk.Errorf(sdk.ReasonChannelConfig, "the channel has no CONNAME; give it one with ALTER CHANNEL(%s) CHLTYPE(%s) CONNAME('host(port)')", r.channel, r.kind)
	}
	return ParseConnName(r.connName)
}

func handshake(conn link.Conn, r route, h hello) (answer welcome, err error) {
	remote := conn.Remote()
	if remote.Certificate == nil && !remote.Trusted {
		return answer, sdk.Errorf(sdk.ReasonNotAuthorized, "off loopback, brokers prove themselves by mutual TLS; set network.tls.ca on both")
	}
	if err := cmp.Or(CheckProtection(r.protection, r.channel, remote.Certificate != nil), remote.Satisfies(r.peerSubject)); err != nil {
		return answer, err
	}
	_ = sendJSON(conn, h) // The answer tells of a failure.
	switch err := receiveHandshake(conn, &answer); {
	case err != nil:
		return answer, err
	case answer.Refusal != nil:
		return answer, answer.Refusal
	case h.To != "" && answer.Broker != h.To:
		return answer, wrongBroker(answer.Broker, h)
	}
	return answer, remote.Proves(answer.Broker)
}

func wrongBroker(found string, h hello) error {
	if h.Type == ClusterSender {
		return sdk.Errorf(sdk.ReasonWrongBroker, "this is broker %s, not %s; correct the CONNAME of the CLUSRCVR channel of %[2]s", found, h.To)
	}
	return sdk.Errorf(sdk.ReasonWrongBroker, "this is broker %s, and the channel has led to %s so far; correct its CONNAME, or RESET CHANNEL(%s) to accept the change", found, h.To, h.Channel)
}
