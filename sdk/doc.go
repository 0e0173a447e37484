// Package sdk holds the contracts between a GraftMQ broker, its plugins and its clients.
//
// A [Selector] decides which messages a subscriber wants, a [Store] keeps the broker's state, and a
// [Transport] translates a wire protocol into calls on a [Session]. All of them speak of a [Message],
// and fail with an [Error] that carries one of IBM MQ's reason codes.
//
// The package uses only the standard library. Package sdk/plugin serves a plugin as a process, and
// package sdk/client connects an application to a broker.
package sdk
