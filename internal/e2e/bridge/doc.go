// Package bridge tests the bridge between real brokers: a second GraftMQ, ActiveMQ Artemis and RabbitMQ.
package bridge
