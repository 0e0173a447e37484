package plugins_test

import (
	"encoding/binary"
	"os"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/plugintest"
	"github.com/graftmq/graftmq/sdk/transporttest"
)

// A dialogue publishes "apple" on the topic "fruit", or subscribes to that.
type dialogue struct{ greeting, publish, confirmation, subscribe string }

const (
	httpTopic   = " /ibmmq/rest/v3/messaging/qmgr/transporttest/topic/fruit/"
	httpHeaders = " HTTP/1.1\r\nHost: localhost\r\nibm-mq-rest-csrf-token: x\r\n"
)

var dialogues = map[string]dialogue{
	"amqp": amqpDialogue(),
	"http": {
		publish: "POST" + httpTopic + "message" + httpHeaders + "Content-Length: 5\r\n\r\napple", confirmation: "201 Created",
		subscribe: "GET" + httpTopic + "events" + httpHeaders + "\r\n",
	},
	"mqtt": {
		greeting: "\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01c",
		publish:  "\x32\x0e\x00\x05fruit\x00\x01apple", confirmation: "\x40\x02\x00\x01",
		subscribe: "\x82\x0a\x00\x01\x00\x05fruit\x00",
	},
	"stomp": {
		greeting: "CONNECT\naccept-version:1.2\n\n\x00",
		publish:  "SEND\ndestination:/topic/fruit\nreceipt:1\n\napple\x00", confirmation: "RECEIPT",
		subscribe: "SUBSCRIBE\nid:0\ndestination:/topic/fruit\n\n\x00",
	},
}

func amqpDialogue() dialogue {
	const open, begin, attach, flow, transfer, source, target = 0x10, 0x11, 0x12, 0x13, 0x14, 0x28, 0x29
	const null, receiver, sender, zero, hundred, fruit = "\x40", "\x41", "\x42", "\x43", "\x52\x64", "\xa1\x05fruit"
	list := func(descriptor byte, fields ...string) string {
		body := strings.Join(fields, "")
		return string([]byte{0, 0x53, descriptor, 0xc0, byte(len(body) + 1), byte(len(fields))}) + body
	}
	frame := func(body string) string {
		return string(binary.BigEndian.AppendUint32(nil, uint32(8+len(body)))) + "\x02\x00\x00\x00" + body
	}
	return dialogue{
		greeting: "AMQP\x00\x01\x00\x00" + frame(list(open, fruit)) + frame(list(begin, null, zero, hundred, hundred)),
		publish: frame(list(attach, fruit, zero, sender, null, null, null, list(target, fruit), null, null, zero)) +
			frame(list(transfer, zero, zero, "\xa0\x01t", zero)+"\x00\x53\x75\xa0\x05apple"),
		confirmation: "\x00\x53\x24",
		subscribe: frame(list(attach, fruit, zero, receiver, null, null, list(source, fruit))) +
			frame(list(flow, zero, hundred, zero, hundred, zero, zero, hundred)),
	}
}

func TestBuiltinTransportsConform(t *testing.T) {
	t.Parallel()
	for name, linked := range server.Builtins().Transports {
		if name == "bridge" {
			continue // It has no listener. Its own package runs the checks for a connector.
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, ok := dialogues[name]
			if !ok {
				t.Fatal("it has no dialogue")
			}
			command := host.Command{Path: os.Args[0], Args: []string{"--serve-plugin", "transport", name}}
			settings := map[string]string{"listen": "127.0.0.1:0"}
			samples := []transporttest.Sample{
				{Send: d.greeting + d.publish, Topic: "fruit", Body: "apple", Confirmation: d.confirmation},
				{Send: d.greeting + d.subscribe, Topic: "fruit", Body: "apple", Subscribes: true},
			}
			t.Run("linked", func(t *testing.T) { transporttest.Run(t, linked, settings, samples) })
			t.Run("process", func(t *testing.T) {
				conformance.Test(t, append(plugintest.ProcessChecks(command, settings), transporttest.ProcessChecks(command, settings, samples)...))
			})
		})
	}
}
