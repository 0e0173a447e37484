package bridge

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

const (
	defaultWindow, maxWindow = 256, 4096
	minIdleTimeout           = 100 * time.Millisecond
)

// A name goes into a container-id, where IBM MQ allows little else, and into the names of variables.
var sectionKey = regexp.MustCompile(`^(peers|routes)\.(\w{1,64})\.(.+)$`)

// routeSettings say what one route carries.
type routeSettings struct {
	name     string
	peer     *peer
	outbound bool
	local    destination
	remote   destination
	// remoteTopics are those that the route's messages may have at the peer. An inbound route from a queue to a topic has
	// them too, since the queue may be a subscription's.
	remoteTopics destination
	selector     string
	rejectQueue  string
	window       int
}

func readSettings(env sdk.Environment) ([]*routeSettings, error) {
	sections := map[string]map[string]sdk.Settings{"peers": {}, "routes": {}}
	for _, key := range slices.Sorted(maps.Keys(env.Settings)) {
		parts := sectionKey.FindStringSubmatch(key)
		if parts == nil {
			return nil, fmt.Errorf("unknown setting %q: this plugin has peers.NAME.KEY and routes.NAME.KEY, where NAME is letters, digits and _", key)
		}
		section, name := sections[parts[1]], parts[2]
		if section[name] == nil {
			section[name] = sdk.Settings{}
		}
		section[name][parts[3]] = env.Settings[key]
	}
	peers := map[string]*peer{}
	for _, name := range slices.Sorted(maps.Keys(sections["peers"])) {
		p, err := readPeer(name, sections["peers"][name], env.Log)
		if err != nil {
			return nil, fmt.Errorf("peers.%s: %w", name, err)
		}
		peers[name] = p
	}
	var routes []*routeSettings
	for _, name := range slices.Sorted(maps.Keys(sections["routes"])) {
		r, err := readRoute(name, sections["routes"][name], peers)
		if err != nil {
			return nil, fmt.Errorf("routes.%s: %w", name, err)
		}
		r.peer.routes, routes = append(r.peer.routes, r), append(routes, r)
	}
	if len(routes) == 0 {
		return nil, errors.New("it has nothing to carry; give it peers.NAME.url and .product, and routes.NAME.direction and .queue or .topic")
	}
	return routes, nil
}

func readPeer(name string, settings sdk.Settings, log *slog.Logger) (*peer, error) {
	p := &peer{name: name}
	var urls string
	var files tlsfiles.Files
	err := settings.Parse(func(flags *flag.FlagSet) {
		flags.StringVar((*string)(&p.product), "product", "", "the make of broker")
		flags.StringVar(&urls, "url", "", "where it is, and where its standbys are")
		flags.StringVar(&p.user, "user", "", "the user to log in as")
		flags.StringVar(&p.password, "password", "", "that user's password")
		flags.StringVar(&p.passwordFile, "password_file", "", "a file with that password")
		flags.StringVar(&files.CA, "tls.ca", "", "a PEM file with the authorities of its certificate")
		flags.StringVar(&files.Cert, "tls.cert", "", "a PEM file with a certificate chain to show it")
		flags.StringVar(&files.Key, "tls.key", "", "a PEM file with that certificate's private key")
		flags.StringVar(&p.serverName, "tls.server_name", "", "the name in its certificate")
		flags.StringVar(&p.virtualHost, "virtual_host", "", "RabbitMQ's virtual host")
		flags.StringVar(&p.exchange, "exchange", "", "RabbitMQ's exchange for topics")
		flags.DurationVar(&p.idleTimeout, "idle_timeout", 30*time.Second, "how long it may be silent")
	})
	switch {
	case err != nil:
		return nil, err
	case !slices.Contains(products, p.product):
		return nil, fmt.Errorf("product is %q; it must be one of %s", p.product, products)
	case p.product != rabbitMQ && p.virtualHost+p.exchange != "":
		return nil, errors.New("virtual_host and exchange are only for RabbitMQ")
	case p.password != "" && p.passwordFile != "":
		return nil, errors.New("give password or password_file, and not both")
	case p.user == "" && p.password+p.passwordFile != "":
		return nil, errors.New("it has a password and no user")
	case p.idleTimeout < minIdleTimeout:
		return nil, fmt.Errorf("idle_timeout is %v; it must be at least %v", p.idleTimeout, minIdleTimeout)
	}
	p.exchange = cmp.Or(p.exchange, "amq.topic")
	for text := range strings.SplitSeq(urls, ",") {
		e, err := readEndpoint(strings.TrimSpace(text))
		switch {
		case err != nil:
			return nil, err
		case !e.secure && (files != tlsfiles.Files{} || p.serverName != ""):
			return nil, fmt.Errorf("it has tls settings, and %s would not use them; write amqps://", e)
		case !e.secure && !e.isLoopback():
			log.Warn("a peer has no TLS, so its password and messages cross the network as they are; use amqps://", "peer", name, "url", e.String())
		}
		p.endpoints = append(p.endpoints, e)
	}
	if p.tls, err = files.Follow(log); err != nil {
		return nil, err
	}
	_, err = p.login() // A file that cannot be read stops the start.
	return p, err
}

func readRoute(name string, settings sdk.Settings, peers map[string]*peer) (*routeSettings, error) {
	r := &routeSettings{name: name}
	peerNames := slices.Sorted(maps.Keys(peers))
	var peerName, direction, localQueue, localTopic, remoteQueue, remoteTopic string
	err := settings.Parse(func(flags *flag.FlagSet) {
		flags.StringVar(&peerName, "peer", "", "the other broker")
		flags.StringVar(&direction, "direction", "", "out to the peer, or in from it")
		flags.StringVar(&localQueue, "queue", "", "the queue here")
		flags.StringVar(&localTopic, "topic", "", "the topic here")
		flags.StringVar(&remoteQueue, "remote_queue", "", "the queue at the peer")
		flags.StringVar(&remoteTopic, "remote_topic", "", "the topic at the peer")
		flags.StringVar(&r.selector, "selector", "", "which messages go out")
		flags.StringVar(&r.rejectQueue, "reject_queue", "", "the queue for messages that cannot come in")
		flags.IntVar(&r.window, "window", defaultWindow, "how many messages may be on their way")
	})
	if peerName == "" && len(peers) == 1 {
		peerName = peerNames[0]
	}
	r.peer, r.outbound = peers[peerName], direction == "out"
	switch {
	case err != nil:
		return nil, err
	case r.peer == nil:
		return nil, fmt.Errorf("peer is %q; it must be one of those under peers, which are %q", peerName, peerNames)
	case direction != "in" && direction != "out":
		return nil, fmt.Errorf("direction is %q; it must be out, to the peer, or in, from it", direction)
	case (localQueue == "") == (localTopic == ""):
		return nil, errors.New("give one of queue and topic")
	case remoteQueue != "" && remoteTopic != "" && (r.outbound || localTopic == ""):
		return nil, errors.New("remote_queue and remote_topic go together only on a route in to a topic")
	case r.selector != "" && !r.outbound:
		return nil, errors.New("selector is only for a route out")
	case r.rejectQueue != "" && r.outbound:
		return nil, errors.New("reject_queue is only for a route in; what the peer rejects goes to the queue's BOQNAME or the DEADQ")
	case r.window < 1 || r.window > maxWindow:
		return nil, fmt.Errorf("window is %d; it must be from 1 to %d", r.window, maxWindow)
	}

	r.local = destination{Name: localQueue + localTopic, Topic: localTopic != ""}
	r.remote = r.local
	if remoteTopic != "" {
		r.remote = r.peer.product.readPattern(remoteTopic)
	}
	if r.remote.Topic {
		r.remoteTopics = r.remote
	}
	if remoteQueue != "" {
		r.remote = queue(remoteQueue)
	}
	return r, r.check()
}

// check refuses a route that could not work.
func (r *routeSettings) check() error {
	_, localWildcards := splitPattern(r.local)
	_, remoteWildcards := splitPattern(r.remoteTopics)
	toPattern := r.outbound && isPattern(r.remote) || !r.outbound && isPattern(r.local)
	switch {
	case toPattern && localWildcards != remoteWildcards:
		return errors.New("the destination has wildcards, so the source must be a topic that is the same from its first wildcard on")
	case !r.outbound && r.remote.Topic && r.peer.product == rabbitMQ:
		return fmt.Errorf("RabbitMQ delivers only from queues; bind one to the exchange %s with the key %s, and name it as remote_queue",
			r.peer.exchange, r.peer.product.name(r.remote))
	}
	for _, other := range r.peer.routes {
		if other.outbound != r.outbound && !r.local.Topic && !r.remote.Topic && other.local == r.local && other.remote == r.remote {
			return fmt.Errorf("it would carry back every message of route %s; a queue's messages can go only one way", other.name)
		}
	}
	return nil
}

// ends describes the route's source and destination.
func (r *routeSettings) ends() (from, to string) {
	local := kindOf(r.local) + " " + r.local.Name
	remote := kindOf(r.remote) + " " + r.peer.product.name(r.remote) + " at " + r.peer.name
	if r.outbound {
		return local, remote
	}
	return remote, local
}
