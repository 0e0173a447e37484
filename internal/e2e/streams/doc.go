// Package streams tests the queued publish/subscribe interface on real brokers, over HTTP and from the command line.
package streams
