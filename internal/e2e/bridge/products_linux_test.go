package bridge_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/clienttest"
)

// These are on every peer. FULL takes about fullDepth messages, and no queue takes a body of tooLarge bytes.
var peerQueues = []string{
	"ORDERS", "INVOICES", "HEADERS", "SIZES", "CHOSEN", "OTHER",
	"SENT.broker", "TAKEN.broker", "SENT.peer", "TAKEN.peer", "STREAM.broker", "STREAM.peer",
}

const fullDepth, tooLarge = 10, 3 << 20

// A peer is a running broker of some make.
type peer struct {
	product, address string
	// restart kills it as kill -9 does, calls meanwhile, and starts it again.
	restart func(meanwhile func())
	queue   func(name string) node
	topic   func(levels ...string) node
	// prices is where an application gets what is published below market, and pricesRoute is how a route in does.
	prices      node
	pricesRoute []string

	dropsDuplicates, limitsSize bool
}

func plainQueue(name string) node { return node{"queue", name} }

func startGraftMQ(t *testing.T) peer {
	script := fmt.Sprintf("DEFINE QLOCAL(FULL) MAXDEPTH(%d)\n", fullDepth)
	for _, name := range peerQueues {
		script += fmt.Sprintf("DEFINE QLOCAL('%s') MAXMSGL(%d)\n", name, tooLarge-1)
	}
	b := start(t, brokertest.Options{Binary: true, Listeners: []string{"amqp"}, Settings: []string{"name=FAR"}, MQSC: script})
	return peer{
		product: "graftmq", address: b.Address("amqp"), dropsDuplicates: true, limitsSize: true,
		restart: func(meanwhile func()) { b.Kill(); meanwhile(); b.Start() },
		queue:   plainQueue, topic: func(levels ...string) node { return node{"topic", strings.Join(levels, "/")} },
		prices: node{"topic", "market/#"}, pricesRoute: []string{"remote_topic=market/#"},
	}
}

const artemisSettings = `<configuration xmlns="urn:activemq"><core xmlns="urn:activemq:core">
  <name>far</name>
  <security-enabled>false</security-enabled>
  <jmx-management-enabled>false</jmx-management-enabled>
  <max-disk-usage>-1</max-disk-usage>
  <journal-type>NIO</journal-type>
  <journal-file-size>5M</journal-file-size>
  <acceptors><acceptor name="amqp">tcp://%s?protocols=AMQP;amqpCredits=100;amqpLowCredits=30</acceptor></acceptors>
  <address-settings><address-setting match="FULL">
    <max-size-messages>%d</max-size-messages><address-full-policy>FAIL</address-full-policy>
  </address-setting><address-setting match="SLOW">
    <max-size-messages>%[2]d</max-size-messages><address-full-policy>BLOCK</address-full-policy>
  </address-setting></address-settings>
  <addresses>%[3]s</addresses>
</core></configuration>`

func startArtemis(t *testing.T) peer {
	classPath, dir, address := clienttest.Java(t, "../../../bench/system/java/Artemis.java"), t.TempDir(), "127.0.0.1:"+freePort(t)
	var addresses string
	for _, name := range append([]string{"FULL", "SLOW"}, peerQueues...) {
		addresses += fmt.Sprintf(`<address name="%s"><anycast><queue name="%[1]s"/></anycast></address>`, name)
	}
	write(t, dir, "broker.xml", fmt.Sprintf(artemisSettings, address, fullDepth, addresses))
	jvm := program{t: t, dir: dir, ready: "ready\n", arguments: []string{
		"java", clienttest.QuickJVM, "-XX:+UseSerialGC", "-Xmx512m", "-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", classPath, "Artemis", "broker.xml",
	}}
	return peer{
		product: "artemis", address: address, restart: jvm.start(), dropsDuplicates: true,
		queue: plainQueue, topic: func(levels ...string) node { return node{"topic", strings.Join(levels, ".")} },
		prices: node{"topic", "market.#"}, pricesRoute: []string{"remote_topic=market.#"},
	}
}

func rabbitMQDefinitions(t *testing.T) string {
	type object = map[string]any
	var queues, bindings []object
	add := func(name string, arguments object) {
		queues = append(queues, object{"name": name, "vhost": "/", "durable": true, "auto_delete": false, "arguments": arguments})
	}
	for _, name := range peerQueues {
		add(name, object{"x-queue-type": "quorum"})
	}
	add("FULL", object{"x-max-length": fullDepth, "x-overflow": "reject-publish"})
	for _, name := range []string{"prices for the test", "prices for the bridge"} {
		add(name, object{})
		bindings = append(bindings, object{
			"source": "amq.topic", "vhost": "/", "destination": name, "destination_type": "queue", "routing_key": "market.#", "arguments": object{},
		})
	}
	text, err := json.Marshal(object{
		"vhosts": []object{{"name": "/"}, {"name": "shop"}},
		"users":  []object{{"name": "guest", "password": "guest", "tags": []string{}}},
		"permissions": []object{
			{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
			{"user": "guest", "vhost": "shop", "configure": "", "write": "", "read": ""},
		},
		"queues": queues, "bindings": bindings,
	})
	must(t, err)
	return string(text)
}

func startRabbitMQ(t *testing.T) peer {
	server, err := exec.LookPath("rabbitmq-server")
	clienttest.Require(t, err, "RabbitMQ 4 on the PATH, as from `micromamba create -p DIR -c conda-forge rabbitmq-server=4`")
	dir, address, mapper := t.TempDir(), "127.0.0.1:"+freePort(t), freePort(t)
	path := filepath.Dir(server) + ":" + os.Getenv("PATH")
	epmd := program{t: t, dir: dir, ready: "epmd running", arguments: []string{"env", "PATH=" + path, "epmd", "-d", "-address", "127.0.0.1", "-port", mapper}}
	epmd.start()

	in := func(name string) string { return filepath.Join(dir, name) }
	write(t, dir, "definitions.json", rabbitMQDefinitions(t))
	write(t, dir, "plugins", "[].\n")
	write(t, dir, "rabbitmq.conf", fmt.Sprintf("listeners.tcp.default = %s\nmax_message_size = %d\nlog.console = true\nlog.file = false\n"+
		"definitions.import_backend = local_filesystem\ndefinitions.local.path = %s\n", address, tooLarge, in("definitions.json")))
	// Erlang stays on loopback, starts no epmd that would outlive it, and does not spin while it is idle. If it does not have
	// the node's name from the start, RabbitMQ first tries its port on every interface.
	rabbit := program{t: t, dir: dir, ready: "started TCP listener", arguments: []string{
		"env", "PATH=" + path, "HOME=" + dir, "ERL_EPMD_PORT=" + mapper, "ERL_CRASH_DUMP=" + in("crash"),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}", "RABBITMQ_DIST_PORT=" + freePort(t),
		"RABBITMQ_NODENAME=far@localhost", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-sname far@localhost +sbwt none +sbwtdcpu none +sbwtdio none",
		"RABBITMQ_CONF_ENV_FILE=" + in("none"), "RABBITMQ_CONFIG_FILE=" + in("rabbitmq.conf"), "RABBITMQ_CONFIG_FILES=" + in("none"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + in("none.config"), "RABBITMQ_ENABLED_PLUGINS_FILE=" + in("plugins"),
		"RABBITMQ_MNESIA_BASE=" + in("data"), "RABBITMQ_LOG_BASE=" + in("log"), server,
	}}
	return peer{
		product: "rabbitmq", address: address, restart: rabbit.start(), limitsSize: true,
		queue:  func(name string) node { return plainQueue("/queues/" + name) },
		topic:  func(levels ...string) node { return node{"topic", "/exchanges/amq.topic/" + strings.Join(levels, ".")} },
		prices: plainQueue("/queues/prices%20for%20the%20test"), pricesRoute: []string{"remote_topic=market.#", "remote_queue=prices for the bridge"},
	}
}

func write(t *testing.T, dir, name, content string) {
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// A program runs in a process group of its own until the test ends. It is ready once it has printed that text.
type program struct {
	t          *testing.T
	dir, ready string
	arguments  []string
}

func (p program) start() (restart func(meanwhile func())) {
	kill := p.run()
	return func(meanwhile func()) {
		kill()
		meanwhile()
		kill = p.run()
	}
}

func (p program) run() (kill func()) {
	log, err := os.CreateTemp(p.dir, "output")
	must(p.t, err)
	defer log.Close()
	output := func() string { text, _ := os.ReadFile(log.Name()); return string(text) }
	command := exec.Command(p.arguments[0], p.arguments[1:]...)
	command.Dir, command.Stdout, command.Stderr = p.dir, log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	must(p.t, command.Start())
	kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // It may have ended already.
		_ = command.Wait()                                      // It was killed.
	})
	p.t.Cleanup(func() {
		if kill(); p.t.Failed() {
			text := output()
			p.t.Logf("the end of the output of %s:\n%s", p.arguments[len(p.arguments)-1], text[max(len(text)-4000, 0):])
		}
	})
	brokertest.Eventually(p.t, "the peer prints "+p.ready, func() bool { return strings.Contains(output(), p.ready) })
	return kill
}
