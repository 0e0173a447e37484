package system

import (
	"context"
	"crypto/tls"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/bench/driver"
	"github.com/graftmq/graftmq/bench/load"
)

// GraftMQ is the broker of this checkout with its default settings.
type GraftMQ struct {
	Mode string
	// TLS secures the native and MQTT listeners.
	TLS bool
	// Replicated is a group on the raft store.
	Replicated bool
	// Encrypted gives the store a key.
	Encrypted bool
}

func (g GraftMQ) String() string { return "GraftMQ (" + g.Mode + ")" }

var graftMQListeners = regexp.MustCompile(`(?m)^(\S+\.listen) +127\.0\.0\.1:`)

func (g GraftMQ) start(ctx context.Context, h *Host, b *Broker) error {
	if err := h.build(ctx, &h.programs.GraftMQ, "..", "./cmd/graftmq"); err != nil {
		return err
	}
	settings, err := command(b.dir, h.programs.GraftMQ, "config").Output()
	if err != nil {
		return fmt.Errorf("listing the settings: %w", err)
	}
	arguments := []string{"serve", "--mqsc", "queues.mqsc", "--set", "plugins.mode=" + g.Mode}
	// Every listener takes a free port, so that a broker already running here is not in the way.
	for _, listener := range graftMQListeners.FindAllSubmatch(settings, -1) {
		arguments = append(arguments, "--set", string(listener[1])+"="+loopback("0"))
	}
	var trust *tls.Config
	if g.TLS {
		if trust, err = b.certify(); err != nil {
			return err
		}
		for _, section := range []string{"transports.grpc.tls", "transports.mqtt.tls"} {
			arguments = append(arguments, "--set", section+".cert="+certificateFile, "--set", section+".key="+keyFile)
		}
	}
	if g.Encrypted {
		if output, err := command(b.dir, h.programs.GraftMQ, "store", "key", "new", "store.key").CombinedOutput(); err != nil {
			return fmt.Errorf("making a key: %w: %s", err, output)
		}
		arguments = append(arguments, "--set", "storage.encryption.key_file=store.key")
	}
	queues := forEachQueue("DEFINE QLOCAL(%s) MAXDEPTH(999999999)\n", "")
	if err := b.writeFile("queues.mqsc", "%sDEFINE TOPIC(HISTORY) TOPICSTR('%s') HISTORY(3600)\n", queues, load.HistoryTopic); err != nil {
		return err
	}
	members := [][]string{{"--data", "data"}}
	if g.Replicated {
		if members, err = raftMembers(ctx); err != nil {
			return err
		}
	}
	var ready []string
	for i, member := range members {
		// A group serves once its last member has started.
		awaited := ""
		if i == len(members)-1 {
			awaited = `(?m)^ready (.*)\n`
		}
		if ready, err = b.run(ctx, awaited, command(b.dir, h.programs.GraftMQ, slices.Concat(arguments, member)...)); err != nil {
			return err
		}
	}
	listeners := map[string]driver.Endpoint{}
	for field := range strings.FieldsSeq(ready[0]) {
		name, address, _ := strings.Cut(field, "=")
		listeners[name] = driver.Endpoint{Address: address, TLS: trust}
	}
	amqp, stomp := driver.AMQP(listeners["amqp"]), driver.STOMP(listeners["stomp"])
	amqp.QueuePrefix, stomp.QueuePrefix = "queue://", "/queue/"
	native := driver.GraftMQ(listeners["grpc"])
	for protocol, by := range map[load.Protocol]load.Driver{
		load.Native: native, load.MQTT: driver.MQTT(listeners["mqtt"]), load.WebSocket: driver.MQTT(listeners["mqtt"]),
		load.AMQP: amqp, load.STOMP: stomp, load.HTTP: driver.HTTP(listeners["http"]),
	} {
		b.Clients[protocol] = load.Clients{Driver: by, Churn: native.Churn}
	}
	b.Clients[load.JMS] = h.qpidJMS(listeners["amqp"].Address)
	return nil
}

// raftMembers returns the arguments that differ between the members of a group.
func raftMembers(ctx context.Context) (members [][]string, _ error) {
	ports, err := freePorts(ctx, load.Members)
	peers := loopback(strings.Join(ports, ","+loopback("")))
	for _, port := range ports {
		members = append(members, []string{
			"--data", "data" + port, "--set", "storage.plugin=raft", "--set", "storage.raft.listen=" + loopback(port), "--set", "storage.raft.peers=" + peers,
		})
	}
	return members, err
}

// forEachQueue formats the name of each queue that a broker must have.
func forEachQueue(format, separator string) string {
	var each []string
	for _, queue := range load.Queues {
		each = append(each, fmt.Sprintf(format, queue))
	}
	return strings.Join(each, separator)
}
