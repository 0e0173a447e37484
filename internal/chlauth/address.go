package chlauth

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// An addressPattern is an ADDRESS, or an entry of an ADDRLIST. Its zero value matches every connection.
type addressPattern struct {
	// parts has four spans for IPv4, and eight for IPv6.
	parts []span
	host  namePattern
}

// A span is the values that one part of an address may have.
type span struct{ low, high int }

// anyPart is a star. It is wider than any range, which is therefore the more specific.
var anyPart = span{0, 1 << 16}

const ipv4Parts, ipv6Parts = 4, 8

// mappedPrefix starts an IPv6 address that stands for an IPv4 one.
var mappedPrefix = []span{{}, {}, {}, {}, {}, {0xffff, 0xffff}}

func parseAddress(text string) (p addressPattern, err error) {
	switch lower := strings.ToLower(text); {
	case text == "" || text == "*":
	case strings.Contains(text, "/"):
		err = errors.New("write a network with a star or a range, as in 10.1.* or 10.1.16-31.*")
	case strings.Contains(text, ":"):
		p.parts, err = parseIPv6(lower)
	case strings.Trim(text, "0123456789.*-") == "":
		p.parts, err = parseIPv4(text)
	case strings.Trim(lower, "abcdefghijklmnopqrstuvwxyz0123456789.*-_") == "":
		p.host = namePattern(strings.TrimSuffix(lower, "."))
	default:
		err = errors.New("it is neither an IP address nor a host name")
	}
	if err != nil {
		return p, fmt.Errorf("%q is no address pattern: %w", text, err)
	}
	return p, nil
}

func parseIPv4(text string) ([]span, error) {
	parts, err := parseSpans(text, ".", 10, 8)
	if err != nil {
		return nil, err
	}
	return widen(parts, ipv4Parts)
}

func parseIPv6(text string) ([]span, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return spansOf(address.Unmap()), nil
	}
	if at := strings.LastIndex(text, ":"); strings.Contains(text[at:], ".") {
		if prefix, err := netip.ParseAddr(text[:at] + ":0.0.0.0"); err != nil || !prefix.Is4In6() {
			return nil, errors.New("only ::ffff: may come before dots")
		}
		return parseIPv4(text[at+1:])
	}
	left, right, shortened := strings.Cut(text, "::")
	before, leftErr := parseSpans(left, ":", 16, 16)
	after, rightErr := parseSpans(right, ":", 16, 16)
	switch zeros := ipv6Parts - len(before) - len(after); {
	case leftErr != nil:
		return nil, leftErr
	case rightErr != nil:
		return nil, rightErr
	case !shortened:
		return widen(before, ipv6Parts)
	case strings.HasSuffix(text, "*"):
		return nil, errors.New("with both :: and a final star, the number of zeros is unclear; write them out")
	case zeros < 1:
		return nil, fmt.Errorf("it has more than %d parts", ipv6Parts)
	default:
		return slices.Concat(before, make([]span, zeros), after), nil
	}
}

func parseSpans(text, separator string, base, bits int) (parts []span, _ error) {
	if text == "" {
		return nil, nil
	}
	for part := range strings.SplitSeq(text, separator) {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, base, bits)
		high, highErr := strconv.ParseUint(last, base, bits)
		switch {
		case part == "*":
			parts = append(parts, anyPart)
		case lowErr != nil || highErr != nil:
			return nil, fmt.Errorf("the part %q is not a star, a number up to %s, or a range of such numbers", part, strconv.FormatUint(1<<bits-1, base))
		case isRange && low >= high:
			return nil, fmt.Errorf("the range %s does not go upwards", part)
		default:
			parts = append(parts, span{int(low), int(high)})
		}
	}
	return parts, nil
}

// widen lets the last star stand for the parts that are missing.
func widen(parts []span, count int) ([]span, error) {
	for i, part := range slices.Backward(parts) {
		if part == anyPart && len(parts) < count {
			return slices.Insert(parts, i, slices.Repeat([]span{anyPart}, count-len(parts))...), nil
		}
	}
	if len(parts) != count {
		return nil, fmt.Errorf("it needs %d parts, or fewer and a star", count)
	}
	return parts, nil
}

func spansOf(address netip.Addr) (parts []span) {
	width := 2
	if address.Is4() {
		width = 1
	}
	for part := range slices.Chunk(address.AsSlice(), width) {
		value := 0
		for _, b := range part {
			value = value<<8 | int(b)
		}
		parts = append(parts, span{value, value})
	}
	return parts
}

func (s span) contains(other span) bool { return s.low <= other.low && other.high <= s.high }
func (s span) meets(other span) bool    { return s.low <= other.high && other.low <= s.high }

func (p addressPattern) matchesAll() bool { return p.parts == nil && p.host == "" }

func (p addressPattern) matches(c Connection) bool {
	if p.parts == nil {
		return p.host == "" || slices.ContainsFunc(c.HostNames, func(name string) bool { return p.host.matches(strings.ToLower(name)) })
	}
	address := c.Address.Unmap()
	// Other IPv6 patterns, such as *:1, are not about IPv4 clients.
	if address.Is4() && len(p.parts) == ipv6Parts && slices.Equal(p.parts[:len(mappedPrefix)], mappedPrefix) {
		address = netip.AddrFrom16(address.As16())
	}
	return slices.EqualFunc(p.parts, spansOf(address), span.contains)
}

// rank puts IP addresses before host names, and those before a lone star. Of two IP patterns, the first narrower part wins.
func (p addressPattern) rank() rank {
	const ip, host, anywhere = 0, 1, 2
	switch {
	case p.matchesAll():
		return rank{anywhere}
	case p.host != "":
		return append(rank{host}, p.host.rank()...)
	}
	r := rank{ip, len(p.parts)}
	for _, part := range p.parts {
		r = append(r, part.high-part.low)
	}
	return r
}

// straddles reports whether the patterns share an address, and have ranges of which neither is within the other.
func (p addressPattern) straddles(other addressPattern) bool {
	return slices.EqualFunc(p.parts, other.parts, span.meets) &&
		!slices.EqualFunc(p.parts, other.parts, func(a, b span) bool { return a.contains(b) || b.contains(a) })
}

// AddressOf returns the IP address in "host:port" or "host". It is not valid if there is none.
func AddressOf(remote string) netip.Addr {
	address, _ := netip.ParseAddr(remote)
	if withPort, err := netip.ParseAddrPort(remote); err == nil {
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}
