package queue

import (
	"cmp"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// Find is [Set.Get] with an error for a name that no queue has.
func (s *Set) Find(name string) (*Queue, error) {
	if q, exists := s.Get(name); exists {
		return q, nil
	}
	return nil, Unknown(name)
}

// Unknown is the error for a name that no queue has.
func Unknown(name string) error {
	return sdk.Errorf(sdk.ReasonUnknownObject, "there is no queue %.60q; names are case-sensitive, and DEFINE QLOCAL(%.60s) creates it", name, validate.Quote(name))
}

// Local follows an alias to the queue that holds the messages.
func (q *Queue) Local() (*Queue, error) {
	base, err := q.base()
	if err == nil && base.Type == format.RemoteQueue {
		return nil, sdk.Errorf(sdk.ReasonQueueTypeError, "%s is a remote queue, which holds no messages here; connect to the broker that has them", base.Name)
	}
	return base, err
}

// base follows an alias to a local or remote queue.
func (q *Queue) base() (*Queue, error) {
	switch {
	case q.Type == format.ModelQueue:
		return nil, sdk.Errorf(sdk.ReasonQueueTypeError, "%s is a model queue, which holds no messages; create a dynamic queue from it", q.Name)
	case q.Type != format.AliasQueue:
		return q, nil
	case q.TargetIsTopic:
		return nil, sdk.Errorf(sdk.ReasonQueueTypeError, "%s is an alias of TOPIC(%s), which holds no messages; subscribe to it", q.Name, validate.Quote(q.Target))
	}
	switch target, exists := q.set.Get(q.Target); {
	case !exists:
		return nil, q.UnknownTarget()
	case target.managed:
		return nil, target.CheckNotManaged()
	case target.Type == format.AliasQueue || target.Type == format.ModelQueue:
		return nil, sdk.Errorf(sdk.ReasonAliasTargetType, "alias %s names %s, which is a %s; it must name a local or remote queue", q.Name, target.Name, target.Type)
	default:
		return target, nil
	}
}

// ForPut follows a name that a sender uses to a local queue, or to the definition of a remote one.
func (s *Set) ForPut(name string) (*Queue, error) {
	named, err := s.Find(name)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(named.CheckNotManaged(), named.CheckPut()); err != nil {
		return nil, err
	}
	q, err := named.base()
	switch {
	case err != nil:
		return nil, err
	case q.PutDisabled:
		return nil, q.CheckPut()
	case q.Type == format.LocalQueue && q.Transmission:
		return nil, sdk.Errorf(sdk.ReasonQueueTypeError, "%s is a transmission queue, whose messages must say where they are going; put to a QREMOTE, or to QUEUE@BROKER", q.Name)
	case q.Type == format.RemoteQueue && (q.RemoteName == "" || q.RemoteBroker == ""):
		return nil, sdk.Errorf(sdk.ReasonUnknownRemoteBroker, "%s does not name a queue at a broker; set both with ALTER QREMOTE(%s) RNAME(queue) RQMNAME(broker)", q.Name, validate.Quote(q.Name))
	}
	return q, nil
}

// ForDeadLetters returns the local queue that a DEADQ or BOQNAME leads to, or nil if there is none that takes puts.
func (s *Set) ForDeadLetters(name string) *Queue {
	named, exists := s.Get(name)
	if !exists || named.managed || named.PutDisabled {
		return nil
	}
	q, _ := named.Local() // Whatever the reason, the dead letter cannot go there.
	return q
}

// UnknownTarget is the error for an alias of something that does not exist.
func (q *Queue) UnknownTarget() error {
	return sdk.Errorf(sdk.ReasonUnknownAliasTarget, "alias %s names %q, which does not exist; define it, or ALTER QALIAS(%s) TARGET(name)",
		q.Name, q.Target, validate.Quote(q.Name))
}

// CheckNotManaged refuses to reach a managed queue by its name.
func (q *Queue) CheckNotManaged() error {
	if q.managed {
		return sdk.Errorf(sdk.ReasonInvalidDestination, "queue %s is reached only through its subscription; resume that", q.Name)
	}
	return nil
}

// CheckPut refuses a queue that has PUT(DISABLED).
func (q *Queue) CheckPut() error {
	if q.PutDisabled {
		return sdk.Errorf(sdk.ReasonPutInhibited, "queue %s has PUT(DISABLED); allow it with ALTER %s(%s) PUT(ENABLED)", q.Name, q.Type, validate.Quote(q.Name))
	}
	return nil
}

// CheckGet refuses a queue that has GET(DISABLED).
func (q *Queue) CheckGet() error {
	if q.GetDisabled {
		return q.getInhibited()
	}
	return nil
}

func (q *Queue) getInhibited() error {
	return sdk.Errorf(sdk.ReasonGetInhibited, "queue %s has GET(DISABLED); allow it with ALTER %s(%s) GET(ENABLED)", q.Name, q.Type, validate.Quote(q.Name))
}

// A Route is the queue that takes a message at this broker. Header is nil if the message goes no further.
type Route struct {
	Queue  *Queue
	Header *format.TransmissionHeader
}

// Carrying returns the route with the rest of a message's earlier header, which may be nil.
func (r Route) Carrying(earlier *format.TransmissionHeader) Route {
	switch {
	case earlier == nil:
	case r.Header != nil:
		header := *earlier
		if r.Header.Choice != nil || header.Broker != r.Header.Broker || header.Queue != r.Header.Queue {
			header.Choice = r.Header.Choice
		}
		header.Broker, header.Queue = r.Header.Broker, r.Header.Queue
		r.Header = &header
	case earlier.IsPublication():
		r.Header = earlier
	}
	return r
}

// IsBrokerAlias reports whether the queue is a remote definition that stands for a broker.
func (q *Queue) IsBrokerAlias() bool { return q.Type == format.RemoteQueue && q.RemoteName == "" }
