package mqtt

import (
	"cmp"
	"crypto/rand"
	"math"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/mqtt/internal/packet"
)

const (
	// maxConnectBytes leaves room for every field of a CONNECT at its longest.
	maxConnectBytes = 1 << 20
	// receiveMaximum is how many messages a client of MQTT 5 may send ahead of their acknowledgements.
	receiveMaximum = 1024
	// maxAliases bounds the topic aliases in each direction.
	maxAliases = 128
)

// connect reads CONNECT, opens the session and sends CONNACK.
func (c *connection) connect(broker sdk.Broker, options sdk.ConnectOptions) error {
	request, err := c.readConnect()
	if err != nil {
		return err
	}
	answer, err := c.negotiate(request)
	if err != nil {
		return err
	}
	if err := c.describe(request, &options); err != nil {
		return err
	}
	// A client that says goodbye and is back at once must not take over from itself, which would send its will.
	if previous, exists := c.transport.leaving.Load(c.clientID); exists {
		<-previous.(*connection).closed
	}
	if c.session, err = broker.Connect(c.ctx, options); err != nil {
		return err
	}
	info := c.session.Info()
	if info.Resumed {
		if err := c.restore(); err != nil {
			c.closeSession(sdk.CloseOptions{})
			return err
		}
	}

	c.reader.MaxBytes = info.MaxBodyBytes + sdk.MaxHeaderBytes
	answer.SessionPresent, answer.MaxPacketBytes = info.Resumed, uint32(c.reader.MaxBytes)
	_ = c.socket.SetDeadline(time.Time{}) // On a socket that is closed, the first read fails too.
	c.output.answer(answer.Append(nil, c.peer))
	return nil
}

func (c *connection) readConnect() (*packet.Connect, error) {
	c.reader.MaxBytes, c.reader.MaxHeaderBytes = maxConnectBytes, sdk.MaxHeaderBytes
	for {
		first, err := c.reader.Next()
		c.peer = packet.Peer{Version: c.reader.Version, MaxBytes: packet.MaxBytes}
		if request, ok := first.(*packet.Connect); ok || err != nil {
			return request, err
		}
		if err := c.reader.Fill(c.stream); err != nil {
			return nil, err
		}
	}
}

// negotiate takes on the client's limits, and answers with the broker's.
func (c *connection) negotiate(request *packet.Connect) (packet.Connack, error) {
	answer := packet.Connack{ReceiveMaximum: receiveMaximum, MaxAlias: maxAliases}
	c.peer.MaxBytes = int(min(cmp.Or(request.MaxPacketBytes, packet.MaxBytes), packet.MaxBytes))
	c.terse = request.NoProblemDetails
	c.outbound.window = min(int(cmp.Or(request.ReceiveMaximum, math.MaxUint16)), c.transport.maxInFlight)
	c.outbound.maxAliases = int(min(request.MaxAlias, maxAliases))

	longest := uint16(c.transport.maxKeepAlive / time.Second)
	if c.peer.Version == packet.V5 && (request.KeepAlive == 0 || request.KeepAlive > longest) {
		answer.KeepAlive = longest
	}
	c.maxSilence = seconds(cmp.Or(answer.KeepAlive, request.KeepAlive)) * 3 / 2

	if c.clientID = request.ClientID; c.clientID == "" {
		if c.peer.Version == packet.V311 && !request.CleanStart {
			return answer, packet.Errorf(packet.InvalidClientID, "a session cannot be kept without a client id")
		}
		c.clientID = rand.Text()
		answer.AssignedID = c.clientID
	}
	if request.AuthMethod != "" {
		return answer, packet.Errorf(packet.BadAuthMethod, "there is no authentication method %.60q; give a user name and a password, or a certificate", request.AuthMethod)
	}
	return answer, nil
}

// describe completes options with what CONNECT says.
func (c *connection) describe(request *packet.Connect, options *sdk.ConnectOptions) error {
	options.Protocol, options.User, options.Password = "mqtt", request.User, request.Password
	options.ClientID, options.Takeover = c.clientID, true
	options.Resume, options.KeepFor = !request.CleanStart, keepFor(request.SessionExpiry)
	if c.peer.Version == packet.V311 && !request.CleanStart {
		options.KeepFor = sdk.Forever
	}
	c.kept = options.KeepFor > 0
	if request.Will == nil {
		return nil
	}
	send, err := toSend(request.Will, c.transport.TopicObject)
	options.Will = &sdk.Will{Send: send, Delay: seconds(request.Will.WillDelay)}
	return err
}

func (c *connection) refuse(cause error, address string) {
	c.transport.logEnd("client refused", cause, "address", address, "client", c.clientID)
	if !isHangUp(cause) {
		refused := refusal(cause, packet.TypeConnack)
		c.output.finish(packet.Connack{Code: refused.Code, Reason: refused.Reason}.Append(nil, c.peer))
		c.hangUp()
	}
}

func keepFor(sessionExpiry *uint32) time.Duration {
	switch {
	case sessionExpiry == nil:
		return 0
	case *sessionExpiry == math.MaxUint32:
		return sdk.Forever
	}
	return seconds(*sessionExpiry)
}

func seconds[T uint16 | uint32](n T) time.Duration { return time.Duration(n) * time.Second }
