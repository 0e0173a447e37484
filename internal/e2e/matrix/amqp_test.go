package matrix_test

import (
	"cmp"
	"context"
	"net"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/sdk"
)

// An amqpPeer is Azure's go-amqp.
type amqpPeer struct {
	ctx      context.Context
	t        *testing.T
	conn     net.Conn
	session  *amqp.Session
	receiver *amqp.Receiver
	durable  string
}

// The JMS mapping's annotation for the kind of a reply-to address, and its numbers.
const (
	replyKind          = "x-opt-jms-reply-to"
	jmsQueue, jmsTopic = int8(0), int8(1)
)

func connectAMQP(ctx context.Context, t *testing.T, at endpoint, as login) peer {
	conn, err := net.Dial("tcp", at.address)
	must(t, err)
	p := &amqpPeer{ctx: ctx, t: t, conn: conn, durable: as.durable}
	t.Cleanup(p.vanish)
	options := &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous(), ContainerID: as.durable}
	if as.user != "" {
		options.SASLType = amqp.SASLTypePlain(as.user, as.password)
	}
	connection, err := amqp.NewConn(ctx, conn, options)
	must(t, err)
	p.session, err = connection.NewSession(ctx, nil)
	must(t, err)
	return p
}

func capability(queue string) []string {
	if queue != "" {
		return []string{"queue"}
	}
	return []string{"topic"}
}

func (p *amqpPeer) send(queue string, m sdk.Message) error {
	sender, err := p.session.NewSender(p.ctx, cmp.Or(queue, m.Topic), &amqp.SenderOptions{TargetCapabilities: capability(queue)})
	if err != nil {
		return err
	}
	defer sender.Close(p.ctx)
	message := amqp.NewMessage(m.Body)
	message.ApplicationProperties = m.Properties
	message.Header = &amqp.MessageHeader{Durable: m.Persistent, Priority: uint8(m.Priority)}
	if !m.ExpiresAt.IsZero() {
		message.Header.TTL = time.Until(m.ExpiresAt)
	}
	message.Properties = &amqp.MessageProperties{
		ContentType: unlessZero(m.ContentType), Subject: unlessZero(m.Type), ReplyTo: unlessZero(m.ReplyTo.Queue + m.ReplyTo.Topic),
	}
	if m.CorrelationID != nil {
		message.Properties.CorrelationID = string(m.CorrelationID)
	}
	if m.ReplyTo.Topic != "" {
		message.Annotations = amqp.Annotations{replyKind: jmsTopic}
	}
	return sender.Send(p.ctx, message, nil)
}

func (p *amqpPeer) subscribe(to source) (err error) {
	options := &amqp.ReceiverOptions{Credit: 100, SourceCapabilities: capability(to.queue)}
	if to.selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter(to.selector)}
	}
	if to.level != nil {
		options.Properties = map[string]any{"sublevel": int32(*to.level)}
	}
	if to.since != "" {
		to.topic = "topic://" + to.topic + "?since=" + to.since
	}
	if p.durable != "" {
		options.Name, options.SourceExpiryPolicy, options.RequestedSenderSettleMode = p.durable, amqp.ExpiryPolicyNever, amqp.SenderSettleModeSettled.Ptr()
	}
	p.receiver, err = p.session.NewReceiver(p.ctx, cmp.Or(to.queue, to.topic), options)
	return err
}

func (p *amqpPeer) next() sdk.Message {
	message, err := p.receiver.Receive(p.ctx, nil)
	must(p.t, err)
	fields := message.Properties
	m := sdk.Message{
		Body: message.GetData(), Properties: message.ApplicationProperties, ContentType: valueOf(fields.ContentType), Type: valueOf(fields.Subject),
		Persistent: message.Header.Durable, Priority: int(message.Header.Priority),
	}
	for name, value := range m.Properties {
		if small, ok := value.(int32); ok { // It suits JMS, whose getIntProperty refuses a long.
			m.Properties[name] = int64(small)
		}
	}
	if m.Topic, _ = message.DeliveryAnnotations["x-opt-topic"].(string); m.Topic != "" {
		p.takeDescription(&m)
	}
	if fields.GroupID != nil {
		if m.Properties == nil {
			m.Properties = map[string]any{}
		}
		m.Properties["JMSXGroupID"] = *fields.GroupID
	}
	if id, ok := fields.CorrelationID.(string); ok {
		m.CorrelationID = []byte(id)
	}
	if kind := message.Annotations[replyKind]; kind == jmsTopic {
		m.ReplyTo.Topic = valueOf(fields.ReplyTo)
	} else if kind == jmsQueue || kind == nil {
		m.ReplyTo.Queue = valueOf(fields.ReplyTo)
	}
	if message.Header.TTL > 0 {
		m.ExpiresAt = time.Now().Add(message.Header.TTL)
	}
	if reason, ok := message.DeliveryAnnotations["x-opt-dead-letter-reason"].(int32); ok {
		m.DeadLetter = &sdk.DeadLetter{Reason: sdk.Reason(reason)}
		m.DeadLetter.Queue, _ = message.DeliveryAnnotations["x-opt-dead-letter-queue"].(string)
	}
	return m
}

// takeDescription removes the properties in which only AMQP says what the other protocols have fields for.
func (p *amqpPeer) takeDescription(m *sdk.Message) {
	take := func(name string) any {
		defer delete(m.Properties, name)
		return m.Properties[name]
	}
	if topic := take("MQTopicString"); topic != m.Topic {
		p.t.Errorf("MQTopicString is %v on topic %q", topic, m.Topic)
	}
	m.Retained, _ = take("MQIsRetained").(bool)
	m.User, _ = take("JMSXUserID").(string)
	m.Application, _ = take("JMSXAppID").(string)
	m.Origin, _ = take("JMS_GraftMQ_Origin").(string)
	if level := m.Properties["MQPubLevel"]; level == int64(0) || level == int64(1) {
		take("MQPubLevel")
	}
}

func (p *amqpPeer) vanish() { p.conn.Close() }
