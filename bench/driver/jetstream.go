package driver

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/graftmq/graftmq/bench/load"
)

// JetStream is nats.go with a stream in files, which lasts as long as its publisher. The stream keeps what has been
// acknowledged, which spares it the deletions that GraftMQ makes.
type JetStream struct {
	Address string
	// Servers has a cluster's addresses by name. Each client goes to the one that leads its stream or consumer, which is fastest.
	Servers map[string]string
}

// ackEvery is how many messages one cumulative acknowledgement covers. That is the fastest way to acknowledge them
// all, and the counterpart of the batches in which GraftMQ's client sends its own.
const ackEvery = 64

func (e JetStream) connect() (jetstream.JetStream, error) {
	conn, err := NATS{Address: e.Address}.connect()
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

// moveToLeader closes js, unless it returns it. It fails unless every server has a replica.
func (e JetStream) moveToLeader(js jetstream.JetStream, cluster *jetstream.ClusterInfo) (jetstream.JetStream, error) {
	if len(e.Servers) == 0 {
		return js, nil
	}
	js.Conn().Close()
	if cluster == nil || len(cluster.Replicas) != len(e.Servers)-1 {
		return nil, fmt.Errorf("not every server has a replica: %+v", cluster)
	}
	return JetStream{Address: e.Servers[cluster.Leader]}.connect()
}

func (e JetStream) createStream(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Stream, error) {
	return js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{name}, Storage: jetstream.FileStorage, Replicas: len(e.Servers)})
}

// AwaitMembers returns once a cluster can put a stream on all its servers.
func (e JetStream) AwaitMembers(ctx context.Context) error {
	js, err := e.connect()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		// Without a leader, nobody answers.
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		_, err := e.createStream(attempt, js, "probe")
		if cancel(); err == nil {
			return js.DeleteStream(ctx, "probe")
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

type jetStreamPublisher struct {
	js       jetstream.JetStream
	stream   string
	limit    int
	inFlight []jetstream.PubAckFuture
}

// Publisher implements load.Driver.
func (e JetStream) Publisher(ctx context.Context, s load.Shape, to load.Destination) (load.Publisher, error) {
	js, err := e.connect()
	if err != nil {
		return nil, err
	}
	stream, err := e.createStream(ctx, js, to.Name)
	if err != nil {
		js.Conn().Close()
		return nil, err
	}
	if js, err = e.moveToLeader(js, stream.CachedInfo().Cluster); err != nil {
		return nil, err
	}
	return &jetStreamPublisher{js: js, stream: to.Name, limit: s.InFlight}, nil
}

func (p *jetStreamPublisher) Holds() int { return p.limit }

func (p *jetStreamPublisher) Publish(ctx context.Context, m load.Message) error {
	answer, err := p.js.PublishAsync(m.Topic, m.Body)
	if err != nil {
		return err
	}
	p.inFlight = append(p.inFlight, answer)
	return p.await(ctx, p.limit-1)
}

func (p *jetStreamPublisher) await(ctx context.Context, limit int) error {
	for ; len(p.inFlight) > limit; p.inFlight = p.inFlight[1:] {
		select {
		case <-p.inFlight[0].Ok():
		case err := <-p.inFlight[0].Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p *jetStreamPublisher) Flush(ctx context.Context) error { return p.await(ctx, 0) }

func (p *jetStreamPublisher) Close() {
	ctx, cancel := tidying()
	defer cancel()
	_ = p.js.DeleteStream(ctx, p.stream)
	p.js.Conn().Close()
}

// Subscriber implements load.Driver.
func (e JetStream) Subscriber(ctx context.Context, _ load.Shape, from load.Destination, name string, take load.Take) (load.Subscriber, error) {
	js, err := e.connect()
	if err != nil {
		return nil, err
	}
	ended, received := newOutcome(), 0
	config, acknowledged := jetstream.ConsumerConfig{Durable: name, AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1, AckWait: time.Hour}, from.Since.IsZero()
	if !acknowledged {
		config = jetstream.ConsumerConfig{
			Name: name, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &from.Since,
		}
	}
	consumer, err := js.CreateConsumer(ctx, from.Name, config)
	if err == nil {
		if js, err = e.moveToLeader(js, consumer.CachedInfo().Cluster); err != nil {
			return nil, err
		}
		consumer, err = js.Consumer(ctx, from.Name, name)
	}
	if err == nil {
		_, err = consumer.Consume(func(m jetstream.Msg) {
			last, err := take(m.Data())
			switch received++; {
			case err != nil || !acknowledged:
			case last:
				err = m.DoubleAck(ctx)
			case received%ackEvery == 0:
				err = m.Ack()
			}
			if last || err != nil {
				ended.set(err)
			}
		}, jetstream.PullMaxMessages(4096))
	}
	if err != nil {
		js.Conn().Close()
		return nil, err
	}
	return subscriber{ended.wait, js.Conn().Close}, nil
}
