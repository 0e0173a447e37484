package bridge

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// pathProperty lists the queues and topics that bridges have taken a message from, each as a short hash. It starts with
// one of the message's id, so that it means nothing on a new message to which an application has copied it.
const pathProperty = "GraftMQ_Path"

// maxHops ends a loop that renames its topic each time round.
const maxHops = 8

// errEcho is for a publication that has come back to a topic. Its subscribers have had it, so dropping it loses nothing.
var errEcho = errors.New("it has been published there before")

// A place is a queue or a topic at one broker.
type place struct {
	broker string
	destination
}

func (p place) mark() string { return pathMark(p.broker, kindOf(p.destination), p.Name) }

func pathMark(parts ...string) string {
	const digits = 16
	d := newDigest()
	for _, part := range parts {
		d.add([]byte(part))
	}
	return d.String()[:digits]
}

// extendPath notes in m's properties that it goes from one place to another. It fails if m has been at either before.
func extendPath(m *sdk.Message, from, to place) error {
	text, _ := m.Properties[pathProperty].(string)
	path := strings.Fields(text)
	if own := pathMark(string(m.ID)); len(path) == 0 || path[0] != own {
		path = []string{own}
	}
	for _, p := range []place{to, from} {
		switch {
		case !slices.Contains(path, p.mark()):
		case p.Topic:
			return errEcho
		default:
			return fmt.Errorf("it has been on queue %s before, so routes form a loop", p.Name)
		}
	}
	if len(path) > maxHops {
		return fmt.Errorf("it has crossed %d bridges, so routes probably form a loop", maxHops)
	}
	m.Properties[pathProperty] = strings.Join(append(path, from.mark()), " ")
	return nil
}
