package matrix_test

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/graftmq/graftmq/sdk"
)

// An mqttPeer is Eclipse Paho, speaking MQTT 5.
type mqttPeer struct {
	ctx      context.Context
	t        *testing.T
	conn     net.Conn
	client   *paho.Client
	messages chan *paho.Publish
	qos      byte
}

func connectMQTT(ctx context.Context, t *testing.T, at endpoint, as login) peer {
	conn, err := net.Dial("tcp", at.address)
	must(t, err)
	p := &mqttPeer{ctx: ctx, t: t, conn: conn, messages: make(chan *paho.Publish, 1000), qos: 1}
	t.Cleanup(p.vanish)
	p.client = paho.NewClient(paho.ClientConfig{
		Conn: conn, EnableManualAcknowledgment: true, PacketTimeout: time.Minute,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
			select {
			case p.messages <- received.Packet:
			case <-ctx.Done():
			}
			return true, nil
		}},
	})
	request := &paho.Connect{
		CleanStart: true, Username: as.user, UsernameFlag: as.user != "", Password: []byte(as.password), PasswordFlag: as.user != "",
	}
	if as.durable != "" {
		request.ClientID, request.CleanStart, p.qos = as.durable, false, 0
		request.Properties = &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600)), RequestProblemInfo: true}
	}
	_, err = p.client.Connect(ctx, request)
	must(t, err)
	return p
}

func (p *mqttPeer) send(_ string, m sdk.Message) error {
	properties := &paho.PublishProperties{ContentType: m.ContentType, CorrelationData: m.CorrelationID, ResponseTopic: m.ReplyTo.Topic}
	if !m.ExpiresAt.IsZero() {
		properties.MessageExpiry = new(uint32(time.Until(m.ExpiresAt).Seconds()))
	}
	for name, value := range typedHeaders(m.Properties) {
		properties.User.Add(name, value)
	}
	publish := &paho.Publish{Topic: m.Topic, Payload: m.Body, Properties: properties}
	if m.Persistent {
		publish.QoS = 1
	}
	answer, err := p.client.Publish(p.ctx, publish)
	if err != nil && answer != nil {
		return fmt.Errorf("%w: %s", err, answer.Properties.ReasonString)
	}
	return err
}

func (p *mqttPeer) subscribe(to source) error {
	properties := &paho.SubscribeProperties{}
	if to.selector != "" {
		properties.User.Add("selector", to.selector)
	}
	if to.level != nil {
		properties.User.Add("sublevel", fmt.Sprint(*to.level))
	}
	if to.since != "" {
		properties.User.Add("since", to.since)
	}
	answer, err := p.client.Subscribe(p.ctx, &paho.Subscribe{Properties: properties, Subscriptions: []paho.SubscribeOptions{{Topic: to.topic, QoS: p.qos}}})
	if err != nil && answer != nil {
		return fmt.Errorf("%w: %s", err, answer.Properties.ReasonString)
	}
	return err
}

func (p *mqttPeer) next() sdk.Message {
	var publish *paho.Publish
	select {
	case publish = <-p.messages:
	case <-p.ctx.Done():
		p.t.Fatal("no message came over MQTT")
	}
	properties, headers := publish.Properties, map[string]string{}
	for _, property := range properties.User {
		headers[property.Key] = property.Value
	}
	m := sdk.Message{
		Topic: publish.Topic, Body: publish.Payload, Persistent: publish.QoS > 0, Properties: typedProperties(p.t, headers),
		ContentType: properties.ContentType, CorrelationID: properties.CorrelationData, ReplyTo: sdk.Address{Topic: properties.ResponseTopic},
	}
	if properties.MessageExpiry != nil {
		m.ExpiresAt = time.Now().Add(time.Duration(*properties.MessageExpiry) * time.Second)
	}
	return m
}

func (p *mqttPeer) vanish() { p.conn.Close() }
