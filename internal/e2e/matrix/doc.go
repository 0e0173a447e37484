// Package matrix has only tests. They send from each protocol to each, with other people's clients, and show that the
// broker's rules do not depend on the protocol. The table of fields in docs/protocols.md is what they check.
package matrix
