package amqp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
	"github.com/graftmq/graftmq/transports/internal/inuse"
)

const (
	soleConnection = "sole-connection-for-container"
	// closeExisting is the sole-connection-enforcement-policy that takes a container id over.
	closeExisting = 1
)

var offeredCapabilities = []string{soleConnection, "ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS"}

// exchangeHeaders reads and answers the protocol headers, with SASL between them if the client starts with that. It
// adds the login to options.
func (c *connection) exchangeHeaders(broker sdk.Broker, options *sdk.ConnectOptions) error {
	header, err := c.frames.ProtocolHeader()
	if err != nil {
		return err
	}
	answer := frame.AMQPHeader
	if header == frame.SASLHeader {
		if err := c.logIn(broker, options); err != nil {
			return err
		}
		if header, err = c.frames.ProtocolHeader(); err != nil {
			return err
		}
	} else if header != frame.AMQPHeader {
		answer = frame.SASLHeader
	}
	c.out.Bytes = append(c.out.Bytes, answer...)
	if header != frame.AMQPHeader {
		return frame.Errorf(frame.FramingError, "the protocol header is %q, not that of AMQP 1.0", header)
	}
	return c.writeNow()
}

func (c *connection) logIn(broker sdk.Broker, options *sdk.ConnectOptions) error {
	offered := frame.Mechanisms{"EXTERNAL", "PLAIN", "ANONYMOUS"}
	if options.Certificate == nil {
		offered = offered[1:]
	}
	c.out.Bytes = append(c.out.Bytes, frame.SASLHeader...)
	init, err := c.ask(offered, codec.SASLInit)
	if err != nil {
		return err
	}
	mechanism, response, err := frame.ReadInit(init)
	if err == nil && mechanism == "PLAIN" && len(response) == 0 {
		var answer codec.Value
		if answer, err = c.ask(frame.EmptyChallenge{}, codec.SASLResponse); err == nil {
			response, err = frame.ReadResponse(answer)
		}
	}
	switch {
	case err != nil:
	case !slices.Contains(offered, mechanism):
		err = frame.Errorf(frame.UnauthorizedAccess, "the SASL mechanism %.40q is not among %s", mechanism, offered)
	case mechanism == "PLAIN":
		options.User, options.Password, err = readPlain(string(response))
	}
	if err == nil {
		err = c.tryLogin(broker, *options)
	}
	outcome := frame.LoginAccepted
	if err != nil {
		outcome = frame.LoginRefused
	}
	frame.Append(&c.out, frame.SASL, 0, outcome, nil)
	return cmp.Or(err, c.writeNow())
}

// ask sends a SASL frame, and returns the fields of the answer.
func (c *connection) ask(question frame.Performative, want codec.Descriptor) (codec.Value, error) {
	frame.Append(&c.out, frame.SASL, 0, question, nil)
	if err := c.writeNow(); err != nil {
		return nil, err
	}
	answer, err := c.frames.Next(frame.SASL)
	if err == nil && answer.Kind != want {
		err = frame.Errorf(frame.IllegalState, "SASL frame 0x%x came where 0x%x is due", answer.Kind, want)
	}
	return answer.Fields, err
}

// readPlain follows RFC 4616.
func readPlain(response string) (user, password string, err error) {
	parts := strings.Split(response, "\x00")
	if len(parts) != 3 || parts[0] != "" && parts[0] != parts[1] {
		return "", "", frame.Errorf(frame.UnauthorizedAccess, "a SASL PLAIN response must hold a user and a password, and act for no other user")
	}
	return parts[1], parts[2], nil
}

// tryLogin opens a session only to see whether it is refused: SASL is answered before the open that brings the client
// id. Other failures are left to come again then, when the client can be told their reason.
func (c *connection) tryLogin(broker sdk.Broker, options sdk.ConnectOptions) error {
	trial, err := broker.Connect(c.ctx, options)
	if err == nil {
		_ = trial.Close(c.ctx, sdk.CloseOptions{}) // It has done nothing that could be lost.
	} else if errors.Is(err, sdk.ReasonNotAuthorized) {
		return err
	}
	return nil
}

// open answers the client's open. After an error, a close is due.
func (c *connection) open(broker sdk.Broker, options sdk.ConnectOptions) error {
	err := c.connect(broker, options)
	send(c, 0, frame.Open{
		ContainerID: c.brokerName, MaxFrameSize: frame.MaxSize, ChannelMax: maxSessions - 1, Offered: offeredCapabilities,
		// The standard has each side announce half of its real limit.
		IdleTimeout: c.idleTimeout / 2,
		Properties: codec.Encode(func(w *codec.Writer) {
			w.Map()
			w.Symbol("product")
			w.String("GraftMQ")
			if err != nil {
				w.Symbol("amqp:connection-establishment-failed")
				w.Bool(true)
			}
			w.End()
		}),
	})
	return err
}

func (c *connection) connect(broker sdk.Broker, options sdk.ConnectOptions) (err error) {
	var first frame.Frame
	for first.Kind == codec.Undescribed {
		if first, err = c.frames.Next(frame.AMQP); err != nil {
			return c.socketFailure(err)
		}
	}
	if first.Kind != codec.Open {
		return frame.Errorf(frame.IllegalState, "the first frame is not an open")
	}
	open, err := frame.ReadOpen(first.Fields)
	if err != nil {
		return err
	}
	if open.MaxFrameSize < frame.MinMaxSize {
		return frame.Errorf(frame.InvalidField, "the max-frame-size is %d; the least is %d", open.MaxFrameSize, frame.MinMaxSize)
	}
	c.container, c.maxFrameSize = open.ContainerID, int(min(open.MaxFrameSize, frame.MaxSize))
	product, _ := open.Properties.Lookup("product").Text()
	c.qpidJMS = product == "QpidJMS"
	if open.IdleTimeout > 0 {
		c.heartbeat = max(open.IdleTimeout, minIdleTimeout) / 2
	}

	options.Application = open.ContainerID
	if slices.Contains(open.Desired, soleConnection) {
		policy, _ := open.Properties.Lookup("sole-connection-enforcement-policy").Uint32()
		options.ClientID, options.Takeover = open.ContainerID, policy == closeExisting
	}
	err = inuse.Retry(c.ctx, inuse.Patience, func() (err error) {
		c.broker, err = broker.Connect(c.ctx, options)
		return err
	})
	if reason := sdk.ReasonOf(err); reason == sdk.ReasonInUse || reason == sdk.ReasonIdentityMismatch {
		return &frame.Error{Condition: frame.InvalidField, Description: err.Error(), Info: reasonInfo(reason, "container-id")}
	} else if err != nil {
		return err
	}
	c.limits = c.broker.Info()
	if err := c.takeRoot(open); err != nil {
		_ = c.broker.Close(context.WithoutCancel(c.ctx), sdk.CloseOptions{}) // It has done nothing that could be lost.
		return err
	}
	return nil
}
