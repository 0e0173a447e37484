package main

import (
	"bufio"
	"context"
	"fmt"
	"net"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

// mqttLibrary is the client for both brokers: Paho's packets over a buffered socket. Paho's whole client makes
// several system calls for each packet, and would be measured in place of the broker.
type mqttLibrary struct{}

type mqttConn struct {
	net.Conn
	in  *bufio.Reader
	out *bufio.Writer
}

func dialMQTT(ctx context.Context, address, clientID string) (*mqttConn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	const bufferBytes = 64 << 10
	c := &mqttConn{socket, bufio.NewReaderSize(socket, bufferBytes), bufio.NewWriterSize(socket, bufferBytes)}
	connect := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	connect.ProtocolName, connect.ProtocolVersion, connect.CleanSession, connect.ClientIdentifier = "MQTT", 4, true, clientID
	return c, c.ask(ctx, connect, func(answer packets.ControlPacket) bool {
		connack, ok := answer.(*packets.ConnackPacket)
		return ok && connack.ReturnCode == packets.Accepted
	})
}

// ask sends a packet and reads its answer. It closes the connection if that is not the one wanted.
func (c *mqttConn) ask(ctx context.Context, request packets.ControlPacket, wanted func(packets.ControlPacket) bool) error {
	defer context.AfterFunc(ctx, c.hangUp)()
	var answer packets.ControlPacket
	err := request.Write(c.out)
	if err == nil {
		err = c.out.Flush()
	}
	if err == nil {
		answer, err = packets.ReadPacket(c.in)
	}
	if err == nil && !wanted(answer) {
		err = fmt.Errorf("the broker answered %v", answer)
	}
	if err != nil {
		c.hangUp()
	}
	return err
}

func (c *mqttConn) hangUp() { _ = c.Close() } // It fails only if the socket is closed already.

// task makes the end of the context interrupt run.
func (c *mqttConn) task(run func(context.Context) error) task {
	return task{close: c.hangUp, run: func(ctx context.Context) error {
		stop := context.AfterFunc(ctx, c.hangUp)
		if err := run(ctx); stop() {
			return err
		}
		return ctx.Err()
	}}
}

func (mqttLibrary) subscribe(ctx context.Context, address string, _ workload, n int, check *checker) (task, error) {
	c, err := dialMQTT(ctx, address, fmt.Sprint("bench-", n))
	if err != nil {
		return task{}, err
	}
	subscribe := packets.NewControlPacket(packets.Subscribe).(*packets.SubscribePacket)
	subscribe.MessageID, subscribe.Topics, subscribe.Qoss = 1, []string{topic}, []byte{0}
	err = c.ask(ctx, subscribe, func(answer packets.ControlPacket) bool {
		suback, ok := answer.(*packets.SubackPacket)
		return ok && string(suback.ReturnCodes) == "\x00"
	})
	return c.task(func(context.Context) error {
		for {
			next, err := packets.ReadPacket(c.in)
			if err != nil {
				return err
			}
			publish, ok := next.(*packets.PublishPacket)
			if !ok {
				return fmt.Errorf("the broker sent %v", next)
			}
			if last, err := check.take(publish.Payload); last || err != nil {
				return err
			}
		}
	}), err
}

func (mqttLibrary) publisher(ctx context.Context, address string, _ workload, feed *feed) (task, error) {
	c, err := dialMQTT(ctx, address, "bench-publisher")
	if err != nil {
		return task{}, err
	}
	bodies := feed.bodies(0)
	return c.task(func(context.Context) error {
		publish := packets.NewControlPacket(packets.Publish).(*packets.PublishPacket)
		for body := range bodies {
			publish.TopicName, publish.Payload = topic, body
			if err := publish.Write(c.out); err != nil {
				return err
			}
		}
		return c.out.Flush()
	}), nil
}
