package growth_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"golang.org/x/sync/errgroup"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/logintest"
)

// A fleet is MQTT clients, each with a socket of its own.
type fleet struct {
	users, passwords []string
	sockets          []net.Conn
}

func (f *fleet) add(user, password string) {
	f.users, f.passwords, f.sockets = append(f.users, user), append(f.passwords, password), append(f.sockets, nil)
}

// connect returns the seconds until all are in. They then lose their connections, and it waits until the broker has noticed.
func (f *fleet) connect(b *testing.B, broker *brokertest.Broker) float64 {
	var connecting errgroup.Group
	connecting.SetLimit(128)
	address, began := broker.Address("mqtt"), time.Now()
	for i := range f.sockets {
		connecting.Go(func() (err error) {
			if f.sockets[i], err = net.Dial("tcp", address); err != nil {
				return err
			}
			hello := &packets.Connect{
				ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true, ClientID: fmt.Sprint("device-", i),
				UsernameFlag: true, Username: f.users[i], PasswordFlag: true, Password: []byte(f.passwords[i]),
			}
			if _, err := hello.WriteTo(f.sockets[i]); err != nil {
				return err
			}
			answer, err := packets.ReadPacket(f.sockets[i])
			if err == nil && answer.Content.(*packets.Connack).ReasonCode != 0 {
				err = fmt.Errorf("%s was refused: %v", f.users[i], answer)
			}
			return err
		})
	}
	check(b, connecting.Wait())
	took := time.Since(began).Seconds()
	for _, socket := range f.sockets {
		check(b, socket.(*net.TCPConn).SetLinger(0)) // or the rounds would use up the ports
		socket.Close()
	}
	brokertest.Eventually(b, "the sessions have ended", func() bool { return len(broker.Display("DISPLAY CONN(*)")) <= 1 })
	return took
}

// BenchmarkReconnect has 10,000 clients come back at once. Each has a token or a directory entry of its own. The broker's own
// users are at their best: they are 100, whose passwords have been hashed already.
//
// A "first" figure is for clients whose logins the broker has not seen lately. It includes storing each new user's groups.
func BenchmarkReconnect(b *testing.B) {
	issuer, n := logintest.StartIssuer(b), scaled(10_000)
	var own, tokens, people fleet
	var entries, dns []string
	for i := range n {
		name := fmt.Sprint("device-", i)
		own.add(fmt.Sprint("own-", i%scaled(100)), "a password")
		tokens.add(name, issuer.Token(name, logintest.Claims{"groups": []string{"devices"}}))
		people.add(name, logintest.PasswordOf(name))
		entries, dns = append(entries, logintest.Person(name)), append(dns, logintest.DNOf(name))
	}
	directory := logintest.StartDirectory(b, append(entries, logintest.Group("devices", dns...))...)
	broker := brokertest.Start(b, brokertest.Options{
		Binary: true, Mode: brokertest.Process, Listeners: []string{"mqtt"}, MQSC: "SET AUTHREC OBJTYPE(QMGR) GROUP('devices') AUTHADD(CONNECT)",
		Settings: append(append(issuer.Settings(), directory.Settings()...), "auth.plugins=oidc,ldap", fmt.Sprint("limits.connections=", n+10)),
	})
	for _, user := range own.users[:scaled(100)] {
		if outcome := broker.CLI("a password", "user", "add", user, "--group", "devices"); outcome.Status != 0 {
			b.Fatal(outcome)
		}
	}

	names := []string{"own", "token", "ldap"}
	var rounds []func() float64
	for i, f := range []*fleet{&own, &tokens, &people} {
		b.ReportMetric(f.connect(b, broker), names[i]+"-first-s")
		rounds = append(rounds, func() float64 { return f.connect(b, broker) })
	}
	seconds := inTurns(rounds...)
	for i, name := range names {
		b.ReportMetric(seconds[i], name+"-s")
		if i > 0 {
			b.ReportMetric(seconds[i]/seconds[0], name+"/own")
		}
	}
}
