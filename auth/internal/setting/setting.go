// Package setting has what the built-in auth plugins share in reading their settings.
package setting

import (
	"flag"
	"net/netip"
	"strings"
	"time"
)

// List splits a setting at its commas.
func List(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// IsLoopback reports whether what is sent to host stays on this machine.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host) // What is no address is not loopback.
	return address.IsLoopback() || host == "localhost"
}

// DeclareReuse declares the setting that becomes an answer's ReuseFor.
func DeclareReuse(flags *flag.FlagSet, reuse *time.Duration) {
	flags.DurationVar(reuse, "reuse", 5*time.Minute, "how long the broker may reuse an answer during a burst of logins")
}
