// Package core decides who gets which message. It opens no sockets and no files: it reaches selector
// engines and its store through the contracts in package sdk, and transports reach it through a [Session].
//
// A message passes four stages:
//
//  1. Match (send.go, target.go, tree.go, selection.go) runs in the sender's goroutine with no lock held.
//  2. Admit (admit.go) runs under the broker's one lock with no I/O. It plans every copy, and then makes all
//     of them or none.
//  3. Commit (journal.go) writes one group of changes while the next fills. Whatever was admitted will be
//     committed, or the broker stops, so nothing is ever undone.
//  4. Deliver (dispatch.go, seek.go) hands consumers what is durable.
//
// Unexported methods of Broker expect its lock to be held, unless their comment says otherwise.
package core
