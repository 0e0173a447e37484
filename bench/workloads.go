package main

import (
	"time"

	"github.com/graftmq/graftmq/bench/load"
	"github.com/graftmq/graftmq/bench/system"
)

// A workload is traffic, the peers that keep the same promise for it, and the ratio to reach over the best of them.
type workload struct {
	name, about string
	aim         aim
	peers       peers
	shape       load.Shape
}

type peers []system.System

// An aim is a ratio for each plugin mode, or zero for none.
type aim struct {
	process, linked float64
	// within is a median latency, for the process mode to reach in place of a ratio.
	within time.Duration
}

var (
	mosquitto       = system.Mosquitto{}
	promptMosquitto = system.Mosquitto{NoDelay: true}
	rabbitMQ        = system.RabbitMQ{}
	artemis         = system.Artemis{}
	activeMQ        = system.ActiveMQ{}
	nats            = system.NATS{}
	jetStream       = system.JetStream{}
	syncedJetStream = system.JetStream{Syncs: true}
	// These have three members, each of which syncs.
	rabbitMQCluster, jetStreamCluster = system.RabbitMQ{Replicated: true}, system.JetStreamCluster{}
	// A relay is shown beside the peers, and is never the one to beat.
	relay, syncedRelay = system.Relay{}, system.Relay{Syncs: true}
	// oneTopic stands for GraftMQ itself in the same mode, with one topic and no churn.
	oneTopic = system.GraftMQ{Mode: "any, on one topic"}
	// unencrypted stands for GraftMQ itself in the same mode, with no key.
	unencrypted = system.GraftMQ{Mode: "any, unencrypted"}

	level, twice = aim{process: 1}, aim{process: 2}
)

const kib, mib = 1 << 10, 1 << 20

var workloads = []workload{
	{"durable-1", "persistent, 64 in flight", aim{process: 15, linked: 20}, peers{syncedJetStream, syncedRelay},
		load.Shape{Persistent: true, InFlight: 64, Unbounded: true}},
	{"durable-encrypted", "the same, on an encrypted store", aim{process: 0.85, linked: 0.85}, peers{unencrypted},
		load.Shape{Persistent: true, InFlight: 64, Unbounded: true, Encrypted: true}},
	{"durable-10", "persistent, to ten subscribers", aim{process: 2, linked: 3}, peers{jetStream, syncedRelay},
		load.Shape{Persistent: true, InFlight: 64, Subscribers: 10, Unbounded: true}},
	{"durable-sync", "persistent, one in flight", aim{process: 1.1, linked: 1.3}, peers{syncedJetStream, syncedRelay},
		load.Shape{Persistent: true, InFlight: 1, Unbounded: true}},
	{"fanout-1", "not persistent", aim{process: 1, linked: 1}, peers{nats, relay}, load.Shape{Unbounded: true}},
	{"fanout-100", "deliveries to 100", aim{process: 1.5, linked: 1.5}, peers{nats, relay},
		load.Shape{Subscribers: 100, CountDeliveries: true, Unbounded: true}},
	{"selectors-1000", "one matches", aim{process: 8, linked: 10}, peers{activeMQ}, load.Shape{Selectors: 1000, Unbounded: true}},
	{"selectors-distinct", "the same, with an order number", aim{process: 8, linked: 10}, peers{activeMQ},
		load.Shape{Selectors: 1000, Properties: true, Unbounded: true}},
	{"native-4m", "4 MiB", level, peers{nats}, load.Shape{Bytes: 4 * mib}},
	{"native-tls", "over TLS", level, peers{system.NATS{TLS: true}}, load.Shape{TLS: true}},
	{"native-request", "request and reply", level, peers{nats}, load.Shape{Pattern: load.RequestReply}},
	{"native-drain", "a backlog of 100,000", twice, peers{jetStream},
		load.Shape{Pattern: load.Drain, Backlog: 100_000, Queue: true, Persistent: true, InFlight: 1024}},
	{"native-replay", "a history of 100,000", twice, peers{jetStream},
		load.Shape{Pattern: load.Replay, Backlog: 100_000, Persistent: true, InFlight: 1024}},
	{"native-transactions", "ten to a commit", aim{}, nil, load.Shape{Queue: true, Persistent: true, Transaction: 10, Properties: true}},
	{"native-topics", "100,000 topics", aim{process: 0.7, linked: 0.7}, peers{oneTopic}, load.Shape{Topics: 100_000}},
	{"native-churn", "the same, with churn", aim{process: 0.7, linked: 0.7}, peers{oneTopic}, load.Shape{Topics: 100_000, Churn: true}},

	{"mqtt-qos0", "deliveries to 100", aim{process: 3, linked: 4}, peers{mosquitto},
		load.Shape{Protocol: load.MQTT, Subscribers: 100, CountDeliveries: true}},
	{"mqtt-1", "QoS 0, one to one", twice, peers{mosquitto, relay}, load.Shape{Protocol: load.MQTT, Topics: 100}},
	{"mqtt-64b", "64 B", aim{process: 3}, peers{mosquitto, relay}, load.Shape{Protocol: load.MQTT, Topics: 100, Bytes: 64}},
	{"mqtt-256k", "256 KiB", aim{process: 0.8}, peers{mosquitto, relay}, load.Shape{Protocol: load.MQTT, Topics: 100, Bytes: 256 * kib}},
	{"mqtt-4m", "4 MiB", aim{process: 0.8}, peers{mosquitto}, load.Shape{Protocol: load.MQTT, Topics: 100, Bytes: 4 * mib}},
	{"mqtt-200", "200 publishers", twice, peers{mosquitto, relay}, load.Shape{Protocol: load.MQTT, Topics: 200, Publishers: 200}},
	{"mqtt-1000", "1,000 publishers", twice, peers{mosquitto}, load.Shape{Protocol: load.MQTT, Topics: 1000, Publishers: 1000}},
	{"mqtt-v5", "MQTT 5, with properties", twice, peers{mosquitto}, load.Shape{Protocol: load.MQTT, Topics: 100, Properties: true}},
	{"mqtt-tls", "over TLS", twice, peers{system.Mosquitto{TLS: true}}, load.Shape{Protocol: load.MQTT, Topics: 100, TLS: true}},
	{"mqtt-websocket", "over WebSocket", twice, peers{rabbitMQ, artemis}, load.Shape{Protocol: load.WebSocket, Topics: 100}},
	{"mqtt-qos1", "QoS 1, 64 in flight", aim{process: 2.5}, peers{rabbitMQ, artemis, syncedRelay},
		load.Shape{Protocol: load.MQTT, Topics: 100, Persistent: true, InFlight: 64}},
	{"mqtt-qos1-200", "200 publishers, one in flight each", twice, peers{rabbitMQ, artemis, syncedRelay},
		load.Shape{Protocol: load.MQTT, Topics: 200, Persistent: true, InFlight: 1, Publishers: 200}},
	{"mqtt-qos2", "QoS 2, 64 in flight", twice, peers{artemis}, load.Shape{Protocol: load.MQTT, Persistent: true, ExactlyOnce: true, InFlight: 64}},
	{"mqtt-latency", "median at 500 a second", aim{within: 250 * time.Microsecond, linked: 1}, peers{promptMosquitto, relay},
		load.Shape{Protocol: load.MQTT, Topics: 100, Pace: 500}},
	{"mqtt-reconnect", "connections of 1,000 clients", twice, peers{promptMosquitto}, load.Shape{Protocol: load.MQTT, Pattern: load.Reconnect, Subscribers: 1000}},
	{"mqtt-topics", "100,000 topics", aim{process: 0.7, linked: 0.7}, peers{oneTopic}, load.Shape{Protocol: load.MQTT, Topics: 100_000}},
	{"mqtt-churn", "the same, with churn", aim{process: 0.7, linked: 0.7}, peers{oneTopic}, load.Shape{Protocol: load.MQTT, Topics: 100_000, Churn: true}},

	{"amqp-settled", "settled", twice, peers{rabbitMQ, artemis}, load.Shape{Protocol: load.AMQP, Queue: true, Properties: true}},
	{"amqp-durable", "durable, 64 in flight", twice, peers{rabbitMQ, artemis},
		load.Shape{Protocol: load.AMQP, Queue: true, Properties: true, Persistent: true, InFlight: 64}},
	{"amqp-sync", "durable, one in flight", twice, peers{rabbitMQ, artemis, syncedRelay},
		load.Shape{Protocol: load.AMQP, Queue: true, Properties: true, Persistent: true, InFlight: 1}},
	{"amqp-sync-32", "the same, from 32 senders", twice, peers{rabbitMQ, artemis, syncedRelay},
		load.Shape{Protocol: load.AMQP, Queue: true, Properties: true, Persistent: true, InFlight: 1, Publishers: 32}},
	{"amqp-latency", "median at 500 a second", level, peers{rabbitMQ, artemis}, load.Shape{Protocol: load.AMQP, Queue: true, Properties: true, Pace: 500}},
	{"amqp-request", "request and reply", twice, peers{rabbitMQ, artemis}, load.Shape{Protocol: load.AMQP, Queue: true, Pattern: load.RequestReply}},
	{"amqp-drain", "a backlog of 20,000", twice, peers{rabbitMQ, artemis},
		load.Shape{Protocol: load.AMQP, Queue: true, Properties: true, Persistent: true, InFlight: 512, Pattern: load.Drain, Backlog: 20_000}},

	{"jms-transacted", "ten to a commit", twice, peers{artemis}, load.Shape{Protocol: load.JMS, Queue: true, Properties: true, Persistent: true, Transaction: 10}},
	{"jms-selectors", "1,000 selectors, one matches", twice, peers{artemis}, load.Shape{Protocol: load.JMS, Properties: true, Selectors: 1000}},
	{"jms-request", "request and reply", twice, peers{artemis}, load.Shape{Protocol: load.JMS, Queue: true, Properties: true, Pattern: load.RequestReply}},

	{"stomp-1", "not persistent", aim{process: 6}, peers{rabbitMQ, artemis}, load.Shape{Protocol: load.STOMP, Queue: true, Properties: true}},
	{"stomp-durable", "persistent, 64 in flight", aim{process: 4}, peers{rabbitMQ, artemis},
		load.Shape{Protocol: load.STOMP, Queue: true, Properties: true, Persistent: true, InFlight: 64}},

	{"replicated-native", "three members, 64 in flight", twice, peers{jetStreamCluster},
		load.Shape{Replicated: true, Queue: true, Persistent: true, InFlight: 64}},
	{"replicated-native-sync", "three members, one in flight", twice, peers{jetStreamCluster},
		load.Shape{Replicated: true, Queue: true, Persistent: true, InFlight: 1}},
	{"replicated-amqp", "three members, 64 in flight", twice, peers{rabbitMQCluster},
		load.Shape{Replicated: true, Protocol: load.AMQP, Queue: true, Properties: true, Persistent: true, InFlight: 64}},
	{"replicated-amqp-sync", "three members, one in flight", twice, peers{rabbitMQCluster},
		load.Shape{Replicated: true, Protocol: load.AMQP, Queue: true, Properties: true, Persistent: true, InFlight: 1}},

	{"http-32", "32 publishers", aim{}, nil, load.Shape{Protocol: load.HTTP, Topics: 100, Properties: true, Publishers: 32}},
	{"http-durable", "the same, persistent", aim{}, nil, load.Shape{Protocol: load.HTTP, Topics: 100, Properties: true, Publishers: 32, Persistent: true}},
}
