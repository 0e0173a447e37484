// Package access tests channel rules and users' limits on real brokers, through every protocol.
package access
