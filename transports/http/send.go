package rest

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/internal/topicroot"
)

// smallBody is the most that is read before the broker has agreed to the destination.
const smallBody = 64 << 10

// send puts or publishes the request's body, and answers when the broker has.
func (x *exchange) send() error {
	send, err := parseHeaders(x.request.Header, x.version())
	if err := cmp.Or(err, checkHeaderNames(x.request.Header), x.query.check(), checkEncoding(x.request.Header)); err != nil {
		return err
	}
	if send.Queue = x.path["queue"]; send.Queue == "" {
		send.TopicObject, send.Message.Topic = x.TopicObject, x.path["topic"]
	}
	if err := x.login(); err != nil {
		return err
	}
	if length := x.request.ContentLength; length < 0 || length > smallBody {
		to := sdk.Destination{Queue: send.Queue, TopicObject: send.TopicObject, Topic: send.Message.Topic}
		if _, err := x.session.Resolve(x.ctx, to); err != nil {
			return err
		}
	}
	if reply := &send.Message.ReplyTo; reply.Topic != "" && !sdk.IsTemporary(reply.Topic) {
		root, err := x.listenerRoot(topicroot.Probe(send.Message.Topic, reply.Topic))
		if err != nil {
			return err
		}
		reply.Topic = root.Join(reply.Topic)
	}
	limit := x.session.Info().MaxBodyBytes
	send.Message.Body, err = x.readBody(limit, sdk.Errorf(sdk.ReasonTooBigForBroker,
		"the body is longer than the broker's MAXMSGL of %d bytes; raise it with ALTER QMGR MAXMSGL(n)", limit))
	if err != nil {
		return err
	}

	results, err := await(x.ctx, func(done func([]sdk.Result)) {
		x.session.Send(x.ctx, []sdk.Send{send}, done)
		x.body.Release()
	})
	if err != nil {
		return err
	}
	if results[0].Err != nil {
		return results[0].Err
	}
	if results[0].Duplicate {
		x.Header()[ownPrefix+"duplicate"] = []string{"true"}
	} else {
		x.Header()[headerMessageID] = []string{x.version().formatID(results[0].MessageID)}
	}
	x.WriteHeader(http.StatusCreated)
	return nil
}

// checkEncoding refuses a compressed body, since a message has no header that would tell its consumers.
func checkEncoding(header http.Header) error {
	if coding := header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return refuse(http.StatusUnsupportedMediaType, sdk.ReasonOptionsError, "the body has the Content-Encoding %.60q; send it without one", coding)
	}
	return nil
}
