package chlauth

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"slices"
	"strings"
	"testing"
)

func mustDN(t *testing.T, text string) DN {
	t.Helper()
	dn, err := ParseDN(text)
	if err != nil {
		t.Fatal(err)
	}
	return dn
}

func isBoss(user string) bool { return user == "boss" }

func TestAddressPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"*", "192.0.2.1 2001:db8::1 somewhere", ""},
		{"192.0.2.6", "192.0.2.6:1414 [::ffff:192.0.2.6]:80 ::ffff:c000:206", "192.0.2.60 ::c000:206 somewhere"},
		{"192.0.*", "192.0.2.1 192.0.0.255", "192.1.0.0 c0:0::1"},
		{"192.*.2", "192.9.9.2", "192.9.2.9"},
		{"192.*.2.*", "192.9.2.9", "192.9.9.2"},
		{"*.0.2.6", "10.0.2.6", "10.0.2.7"},
		{"192.0.*.1-8", "192.0.7.1 192.0.7.8", "192.0.7.0 192.0.7.9"},
		{"2001:DB8:0:0:0:0:0:0", "2001:db8::", "2001:db8::1"},
		{"2001:db8::1", "[2001:db8::1]:1883", "2001:db8::2"},
		{"2001:DB8:0:0:0:*", "2001:db8::a:b:c", "2001:db8:1::"},
		{"2001:*:1", "2001:5::1", "2001:5::2"},
		{"2001:db8::*:0:a-1f", "2001:db8::9:0:10", "2001:db8::9:0:20"},
		{"fe80:*", "[fe80::1%eth0]:80", "::1"},
		{"*:1", "::1", "127.0.0.1"},
		{"::ffff:192.0.2.*", "192.0.2.9 ::ffff:192.0.2.9", "192.0.3.9"},
		{"::ffff:192.0.2.9", "192.0.2.9", "192.0.2.8"},
		{"0:0:0:0:0:FFFF:C000:*", "192.0.2.9", "193.0.2.9"},
	} {
		pattern, err := parseAddress(c.pattern)
		if err != nil {
			t.Error(err)
		}
		for want, addresses := range map[bool]string{true: c.matches, false: c.misses} {
			for address := range strings.FieldsSeq(addresses) {
				if pattern.matches(Connection{Address: AddressOf(address)}) != want {
					t.Errorf("%s matches %s: %t", c.pattern, address, !want)
				}
			}
		}
	}
}

func TestDNPatterns(t *testing.T) {
	subject := mustDN(t, `SERIALNUMBER=0A:1B,CN=Till 7,OU=Retail,OU=North,DC=shop,DC=example,O="Acme, Inc.",ST=York,T=a\*`)
	for pattern, want := range map[string]bool{
		"CN=till 7": true, "CN=Till": false, "CN=Till*": true, "CN=*7": true, "CN=*ll*": true, "CN=*": true, "L=*": false,
		" CN=Till 7 ; SP=York": true, "CN=Till 7,S=Kent": false, `O="Acme, Inc."`: true, `O=Acme\, Inc.`: true, `O="Acme*"`: true,
		"OU=Retail": true, "OU=North": false, "OU=*,OU=North": true, "OU=North,OU=Retail": false, "OU=Retail,OU=North,OU=*": false,
		"DC=example": true, "DC=shop,DC=example": true, "DC=shop": false, "SERIALNUMBER=a:1b": true, "SERIALNUMBER=1B": false,
		`T=a\*`: true, `CN=Till\*`: false,
	} {
		p, err := parseDNPattern(pattern)
		if err != nil || p.matches(subject) != want || p.matches(nil) {
			t.Errorf("%s: matches %t, %v", pattern, p.matches(subject), err)
		}
	}
}

func TestNamesOfACertificate(t *testing.T) {
	dc, cn := asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, asn1.ObjectIdentifier{2, 5, 4, 3}
	subject, issuer := NamesOf(&x509.Certificate{
		SerialNumber: big.NewInt(0x0a1b),
		Subject:      pkix.Name{Names: []pkix.AttributeTypeAndValue{{Type: dc, Value: "example"}, {Type: dc, Value: "shop"}, {Type: cn, Value: "x,O=Acme"}}},
		Issuer:       pkix.Name{Names: []pkix.AttributeTypeAndValue{{Type: cn, Value: "Root"}}},
	})
	for pattern, want := range map[string]bool{"SERIALNUMBER=0A:1B,DC=shop,DC=example": true, "O=Acme": false, `CN="x,O=Acme"`: true} {
		if p, _ := parseDNPattern(pattern); p.matches(subject) != want {
			t.Errorf("%s matches %v: %t", pattern, subject, !want)
		}
	}
	if !slices.Equal(issuer["CN"], []string{"root"}) {
		t.Errorf("the issuer is %v", issuer)
	}
}

// Each ladder has rules that all match one connection, the most specific first.
func TestPrecedence(t *testing.T) {
	each := func(rule func(string) Rule, patterns ...string) (rules []Rule) {
		for _, pattern := range patterns {
			rules = append(rules, rule(pattern))
		}
		return rules
	}
	byAddress := func(a string) Rule { return Rule{Profile: "*", Type: AddressMap, Address: a} }
	bySubject := func(s string) Rule { return Rule{Profile: "*", Type: PeerMap, Subject: s} }
	client := Connection{
		Channel: "A.B.C", Address: AddressOf("192.0.2.6"), HostNames: []string{"Till.Shop.example"}, User: "ann",
		Subject: mustDN(t, "SERIALNUMBER=1,CN=till,OU=a,OU=b,O=Acme,C=GB"), Issuer: mustDN(t, "CN=Root,O=Acme"),
	}
	broker, ipv6 := client, client
	broker.Broker, ipv6.Address = "SHOP1", AddressOf("2001:db8::6")
	for name, c := range map[string]struct {
		connection Connection
		ladder     []Rule
	}{
		"profiles": {client, each(func(p string) Rule { return Rule{Profile: p, Type: AddressMap, Address: "*"} }, "A.B.C", "A.B.C*", "A.B.*", "A.*.C", "A.*", "*.B.C", "*")},
		"addresses": {client, each(byAddress, "192.0.2.6", "192.0.2.5-7", "192.0.2.0-255", "192.0.2.*", "192.0.*", "192.*.2.6", "192.*.2.*", "192.*", "*.0.2.6",
			"till.shop.example", "till.*", "*.shop.example", "*.example", "*")},
		"IPv6":     {ipv6, each(byAddress, "2001:db8::6", "2001:db8::0-f", "2001:db8:*", "2001:*:6", "2001:*", "*")},
		"subjects": {client, each(bySubject, "SERIALNUMBER=1", "CN=till,C=GB", "CN=till", "CN=til*", "CN=t*", "CN=*il*", "CN=*", "OU=*,OU=b", "OU=a,O=Acme", "OU=a", "O=Acme", "C=GB")},
		"a client's types": {client, []Rule{
			{Profile: "A.B.C", Type: AddressMap, Address: "*"},
			{Profile: "A.*", Type: PeerMap, Subject: "CN=till"},
			{Profile: "A.*", Type: PeerMap, Subject: "O=Acme", Issuer: "CN=Root"},
			{Profile: "A.*", Type: PeerMap, Subject: "O=Acme", Address: "192.*"},
			{Profile: "A.*", Type: PeerMap, Subject: "O=Acme"},
			{Profile: "A.*", Type: UserMap, ClientUser: "ann", Address: "192.*"},
			{Profile: "A.*", Type: UserMap, ClientUser: "ann"},
			{Profile: "A.*", Type: AddressMap, Address: "192.0.2.6"},
		}},
		"a broker's types": {broker, []Rule{
			{Profile: "*", Type: PeerMap, Subject: "C=GB"},
			{Profile: "*", Type: BrokerMap, Broker: "SHOP1"},
			{Profile: "*", Type: BrokerMap, Broker: "SHOP*", Address: "192.*"},
			{Profile: "*", Type: BrokerMap, Broker: "SHOP*"},
			{Profile: "*", Type: BrokerMap, Broker: "*"},
			{Profile: "*", Type: AddressMap, Address: "192.0.2.6"},
		}},
	} {
		// The labels run backwards, so that a tie gives the wrong answer.
		for i := range c.ladder {
			c.ladder[i].Source, c.ladder[i].User, c.ladder[i].Label = Map, string(rune('a'+i)), string(rune('z'-i))
		}
		for i, want := range c.ladder {
			if v := New(Definitions{Enabled: true, Rules: c.ladder[i:]}).Decide(c.connection, isBoss); v.User != want.User {
				t.Errorf("%s: got %+v, want %+v", name, v.Rule, want)
			}
		}
	}
}

func TestDecisions(t *testing.T) {
	var (
		from      = AddressOf("192.0.2.6")
		ann       = Connection{Channel: "APP", Address: from, User: "ann", Password: true}
		boss      = Connection{Channel: "APP", Address: from, User: "boss", Password: true}
		anonymous = Connection{Channel: "APP", Address: from, Anonymous: true}
		certified = Connection{Channel: "APP", Address: from, User: "ann", TLS: tls.VersionTLS12, Subject: mustDN(t, "CN=ann"), Issuer: mustDN(t, "CN=Root")}
		shop      = Connection{Channel: "APP", Address: from, Broker: "SHOP"}

		backstop = Rule{Label: "backstop", Profile: "*", Type: AddressMap, Address: "*", Source: NoAccess}
		noAdmins = Rule{Label: "no admins", Profile: "*", Type: BlockUser, List: []string{Administrators}}
		blocked  = Rule{Label: "blocked", Profile: "*", Type: BlockAddress, List: []string{"10.*", "192.0.2.*"}}
		allow    = Rule{Label: "allow", Profile: "APP", Type: AddressMap, Address: "*", Source: FromChannel}
	)
	mapTo := func(user string) Rule { r := allow; r.Source, r.User = Map, user; return r }
	checking := func(r Rule, check PasswordCheck) Rule { r.Password = check; return r }
	warning := func(r Rule) Rule { r.Warn = true; return r }
	for name, c := range map[string]struct {
		connection      Connection
		rules           []Rule
		channel         Channel
		adopt, disabled bool
		refusal, user   string
		warnings        int
	}{
		"no rules":                           {connection: boss},
		"a backstop":                         {connection: ann, rules: []Rule{backstop}, refusal: "backstop"},
		"disabled":                           {connection: boss, rules: []Rule{backstop, blocked, noAdmins}, disabled: true},
		"an exception":                       {connection: ann, rules: []Rule{backstop, allow}},
		"BLOCKADDR comes first":              {connection: ann, rules: []Rule{blocked, allow}, refusal: "blocked"},
		"BLOCKADDR stops brokers":            {connection: shop, rules: []Rule{blocked}, refusal: "blocked"},
		"*MQADMIN":                           {connection: boss, rules: []Rule{noAdmins, allow}, refusal: "no admins"},
		"*MQADMIN has the anonymous":         {connection: anonymous, rules: []Rule{noAdmins}, refusal: "no admins"},
		"*MQADMIN has no others":             {connection: ann, rules: []Rule{noAdmins}},
		"BLOCKUSER sees the mapped user":     {connection: ann, rules: []Rule{noAdmins, mapTo("boss")}, refusal: "no admins", user: "boss"},
		"and not the one that logged in":     {connection: boss, rules: []Rule{noAdmins, mapTo("app")}, user: "app"},
		"only the closest BLOCKUSER counts":  {connection: boss, rules: []Rule{noAdmins, {Profile: "APP", Type: BlockUser, List: []string{"nobody"}}}},
		"unless it only warns":               {connection: boss, rules: []Rule{noAdmins, {Profile: "APP", Type: BlockUser, List: []string{"boss"}, Warn: true}}, refusal: "no admins", warnings: 1},
		"user rules are not for brokers":     {connection: shop, rules: []Rule{{Profile: "*", Type: BlockUser, List: []string{"*"}}, {Profile: "*", Type: UserMap, ClientUser: "*", Source: NoAccess}}},
		"QMGRMAP is not for clients":         {connection: ann, rules: []Rule{{Profile: "*", Type: BrokerMap, Broker: "*", Source: NoAccess}}},
		"SSLPEERMAP needs a certificate":     {connection: ann, rules: []Rule{{Profile: "*", Type: PeerMap, Subject: "CN=*", Source: NoAccess}}},
		"SSLCERTI must match":                {connection: certified, rules: []Rule{backstop, {Profile: "*", Type: PeerMap, Subject: "CN=*", Issuer: "CN=Other", Source: FromChannel}}, refusal: "backstop"},
		"WARN refuses nobody":                {connection: boss, rules: []Rule{warning(backstop), warning(blocked), warning(noAdmins)}, warnings: 3},
		"WARN leaves it to the next rule":    {connection: ann, rules: []Rule{backstop, {Profile: "APP", Type: UserMap, ClientUser: "ann", Source: NoAccess, Warn: true}}, refusal: "backstop", warnings: 1},
		"REQUIRED with a password":           {connection: ann, rules: []Rule{checking(allow, Required)}},
		"REQUIRED with only a certificate":   {connection: certified, rules: []Rule{checking(allow, Required)}, refusal: "CHCKCLNT(REQUIRED)"},
		"REQDADM for a plain user":           {connection: certified, rules: []Rule{checking(allow, RequiredAdministrators)}},
		"REQDADM for an administrator":       {connection: certified, rules: []Rule{checking(mapTo("boss"), RequiredAdministrators)}, refusal: "CHCKCLNT(REQDADM)", user: "boss"},
		"the channel's MCAUSER":              {connection: ann, rules: []Rule{allow}, channel: Channel{User: "app"}, user: "app"},
		"also while disabled":                {connection: ann, channel: Channel{User: "app"}, disabled: true, user: "app"},
		"a rule's comes before it":           {connection: ann, rules: []Rule{mapTo("till")}, channel: Channel{User: "app"}, adopt: true, user: "till"},
		"and so does an adopted login":       {connection: ann, channel: Channel{User: "app"}, adopt: true},
		"SSLCIPH without TLS":                {connection: ann, channel: Channel{Protection: Protection{Cipher: "ANY"}}, disabled: true, refusal: "no TLS"},
		"SSLCIPH with TLS":                   {connection: certified, channel: Channel{Protection: Protection{Cipher: "ECDHE_RSA_AES_128_GCM_SHA256", Certificate: true}, Subject: "CN=a*"}},
		"SSLCIPH with too old a TLS":         {connection: certified, channel: Channel{Protection: Protection{Cipher: "TLS_AES_256_GCM_SHA384"}}, refusal: "TLS 1.3"},
		"SSLCAUTH counts only with SSLCIPH":  {connection: ann, channel: Channel{Protection: Protection{Certificate: true}}},
		"the channel's SSLPEER":              {connection: certified, channel: Channel{Subject: "CN=bob"}, refusal: "SSLPEER"},
		"an SSLPEER that cannot be read":     {connection: certified, channel: Channel{Subject: "ann"}, refusal: "cannot be read"},
		"protection that cannot be honoured": {connection: certified, channel: Channel{Protection: Protection{Unsupported: "SCYEXIT('x')"}}, refusal: "SCYEXIT"},
		"the good entries of a bad list":     {connection: ann, rules: []Rule{{Label: "list", Profile: "*", Type: BlockAddress, List: []string{"10.0.0.0/8", "192.*"}}}, refusal: "list"},
	} {
		v := New(Definitions{Enabled: !c.disabled, Rules: c.rules, Channels: map[string]Channel{"APP": c.channel}, AdoptLogins: c.adopt}).Decide(c.connection, isBoss)
		if (v.Refusal == nil) != (c.refusal == "") || v.Refusal != nil && !strings.Contains(v.Refusal.Error(), c.refusal) || v.User != c.user || len(v.Warnings) != c.warnings {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestBadRulesAreNamed(t *testing.T) {
	at := func(address string) Rule {
		return Rule{Label: "the other", Profile: "A", Type: AddressMap, Address: address, Source: NoAccess}
	}
	policy := New(Definitions{Rules: []Rule{at("192.0.2.5-15")}})
	for want, rule := range map[string]Rule{
		"needs 4 parts": at("192.0.2"), `part "0*"`: at("192.0*"), `part "256"`: at("192.0.2.256"), "upwards": at("192.0.2.9-9"), "star or a range": at("10.0.0.0/8"),
		"zeros is unclear": at("2001::*"), "needs 8 parts": at("1:2:3"), "more than 8": at("1:2:3:4::5:6:7:8-9"), "only ::ffff:": at("1::1.2.3.*"), "neither": at("a b"),
		"overlaps that of the other": at("192.0.2.10-20"), "needs ADDRESS": at(""),
		"needs MCAUSER":     {Type: AddressMap, Address: "*", Source: Map},
		"needs CLNTUSER":    {Type: UserMap},
		"needs QMNAME":      {Type: BrokerMap},
		"needs SSLPEER":     {Type: PeerMap},
		"needs USERLIST":    {Type: BlockUser},
		"its name is '*'":   {Type: BlockAddress, Profile: "A"},
		"only IP addresses": {Type: BlockAddress, Profile: "*", List: []string{"shop.example"}},
		"not an attribute":  {Type: PeerMap, Subject: "CNN=a"},
		"not closed":        {Type: PeerMap, Subject: "CN=a", Issuer: `O="a`},
	} {
		if err := policy.Check(rule); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	for _, address := range []string{"192.0.2.5-15", "192.0.2.6-9", "192.0.2.0-20", "192.0.2.16-20", "192.0.3.10-20"} {
		if err := policy.Check(at(address)); err != nil {
			t.Error(err)
		}
	}
}

func TestEffects(t *testing.T) {
	var got []string
	for _, e := range New(Definitions{Rules: []Rule{
		{Label: "backstop", Profile: "*", Type: AddressMap, Address: "*", Source: NoAccess},
		{Profile: "OPEN", Type: AddressMap, Address: "*", Source: FromChannel},
		{Profile: "SOME", Type: UserMap, ClientUser: "ann", Source: FromChannel},
		{Label: "admins", Profile: "*", Type: BlockUser, List: []string{Administrators}},
		{Label: "nobody", Profile: "OPEN", Type: BlockUser, List: []string{"nobody"}},
		{Label: "idle", Profile: "SYSTEM.*", Type: AddressMap, Address: "*", Source: NoAccess},
	}}).Effects(Entrances{Listeners: []Listener{{Channel: "OPEN"}, {Channel: "SOME"}, {Channel: "SHUT"}}, Receivers: []string{"IN"}}) {
		got = append(got, e.Rule.Label+": "+e.String())
	}
	if want := []string{
		"nobody: nobody on OPEN", "admins: members of mqm, clients with no login on SOME, SHUT",
		"backstop: every connection on SHUT, IN, and some connections on SOME",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
