package server

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Ready describes a broker that accepts clients.
type Ready struct {
	Name string
	// Addresses has each listener's HOST:PORT by its name. A transport's further addresses are NAME.2 and so on.
	Addresses map[string]string
}

// String is the line that serve prints.
func (r Ready) String() string {
	line := "ready name=" + r.Name
	first := []string{nativeProtocol, "http", "mqtt"}
	rank := func(name string) uint { return uint(slices.Index(first, name)) } // The others, at -1, come last.
	byRank := func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(r.Addresses), byRank) {
		line += " " + name + "=" + r.Addresses[name]
	}
	return line
}

// ParseReady reads the line that serve prints.
func ParseReady(line string) (Ready, error) {
	words := strings.Fields(line)
	if len(words) < 2 || words[0] != "ready" {
		return Ready{}, fmt.Errorf("expected the broker's ready line, and got %q", line)
	}
	ready := Ready{Name: strings.TrimPrefix(words[1], "name="), Addresses: map[string]string{}}
	for _, word := range words[2:] {
		name, address, _ := strings.Cut(word, "=")
		ready.Addresses[name] = address
	}
	return ready, nil
}
