package access

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/rpc"
)

// A client never reconnects, and does not prove the broker's own account. Its errors have the broker's words.
type client interface {
	subscribe(topic string) error
	// publish sends n messages without waiting between them, and returns once all are accepted.
	publish(topic string, n int, body []byte) error
	// awaitEnd is for a client that has subscribed. It returns once the broker has ended the connection.
	awaitEnd()
	close()
}

type login struct {
	user, password string
	tls            *tls.Config
}

func as(user string) login { return login{user: user, password: password} }

var dialers = map[string]func(ctx context.Context, address string, as login) (client, error){
	"grpc": dialNative, "mqtt": dialMQTT, "amqp": dialAMQP, "stomp": dialSTOMP, "http": dialHTTP,
}

// open connects and subscribes, since only a subscription keeps an HTTP client connected.
func open(t *testing.T, b *brokertest.Broker, protocol string, as login) (client, error) {
	c, err := dial(t, b, protocol, as)
	if err != nil {
		return nil, err
	}
	if err = c.subscribe("held"); err != nil {
		c.close()
	}
	return c, err
}

func dial(t *testing.T, b *brokertest.Broker, protocol string, as login) (client, error) {
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	t.Cleanup(cancel)
	c, err := dialers[protocol](ctx, b.Address(protocol), as)
	if err == nil {
		t.Cleanup(c.close)
	}
	return c, err
}

func dialSocket(ctx context.Context, address string, as login) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	if as.tls != nil {
		return tls.Client(conn, as.tls), nil
	}
	return conn, nil
}

func atOnce(n int, do func() error) error {
	var all errgroup.Group
	for range n {
		all.Go(do)
	}
	return all.Wait()
}

type nativeClient struct {
	sdk.Session
	ctx  context.Context
	conn *grpc.ClientConn
}

func connectNative(ctx context.Context, address string, security *tls.Config, options sdk.ConnectOptions) (*nativeClient, error) {
	transport := insecure.NewCredentials()
	if security != nil {
		transport = credentials.NewTLS(security)
	}
	conn, err := grpc.NewClient(address, append(rpc.DialOptions(), grpc.WithTransportCredentials(transport))...)
	if err != nil {
		return nil, err
	}
	broker := rpc.NewBroker(conn)
	context.AfterFunc(ctx, func() {
		broker.Close()
		conn.Close()
	})
	session, err := broker.Connect(ctx, options)
	return &nativeClient{session, ctx, conn}, err
}

func dialNative(ctx context.Context, address string, as login) (client, error) {
	return connectNative(ctx, address, as.tls, sdk.ConnectOptions{User: as.user, Password: as.password})
}

func (c *nativeClient) subscribe(topic string) error {
	_, err := c.Subscribe(c.ctx, sdk.Subscription{Topic: topic}, sdk.ConsumerOptions{})
	return err
}

func (c *nativeClient) publish(topic string, n int, body []byte) error {
	return atOnce(n, func() error {
		done := make(chan error, 1)
		c.Send(c.ctx, []sdk.Send{{Message: sdk.Message{Topic: topic, Body: body}}}, func(results []sdk.Result) { done <- results[0].Err })
		return <-done
	})
}

func (c *nativeClient) awaitEnd() {
	for err := error(nil); err == nil; {
		_, err = c.Receive(c.ctx)
	}
}

func (c *nativeClient) close() {
	_ = c.Close(c.ctx, sdk.CloseOptions{}) // It may have ended already.
	c.conn.Close()
}

type mqttClient struct {
	*paho.Client
	ctx  context.Context
	conn net.Conn
}

func connectMQTT(ctx context.Context, address string, as login, request paho.Connect) (client, error) {
	conn, err := dialSocket(ctx, address, as)
	if err != nil {
		return nil, err
	}
	c := mqttClient{paho.NewClient(paho.ClientConfig{Conn: packets.NewThreadSafeConn(conn), PacketTimeout: brokertest.Timeout}), ctx, conn}
	request.Username, request.UsernameFlag, request.Password, request.PasswordFlag = as.user, as.user != "", []byte(as.password), as.password != ""
	answer, err := c.Connect(ctx, &request)
	if err != nil && answer != nil {
		err = fmt.Errorf("%w: %s", err, answer.Properties.ReasonString)
	}
	return c, err
}

func dialMQTT(ctx context.Context, address string, as login) (client, error) {
	return connectMQTT(ctx, address, as, paho.Connect{CleanStart: true})
}

func (c mqttClient) subscribe(topic string) error {
	answer, err := c.Subscribe(c.ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: topic}}})
	if err != nil && answer != nil {
		err = fmt.Errorf("%w: %s", err, answer.Properties.ReasonString)
	}
	return err
}

func (c mqttClient) publish(topic string, n int, body []byte) error {
	return atOnce(n, func() error {
		_, err := c.Publish(c.ctx, &paho.Publish{Topic: topic, QoS: 1, Payload: body})
		return err
	})
}

func (c mqttClient) awaitEnd() { <-c.Done() }
func (c mqttClient) close()    { c.conn.Close() }

type amqpClient struct {
	ctx     context.Context
	socket  net.Conn
	conn    *amqp.Conn
	session *amqp.Session
}

func dialAMQP(ctx context.Context, address string, as login) (client, error) {
	socket, err := dialSocket(ctx, address, as)
	if err != nil {
		return nil, err
	}
	c, options := amqpClient{ctx: ctx, socket: socket}, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()}
	if as.user != "" {
		options.SASLType = amqp.SASLTypePlain(as.user, as.password)
	}
	if c.conn, err = amqp.NewConn(ctx, socket, options); err == nil {
		c.session, err = c.conn.NewSession(ctx, nil)
	}
	return c, err
}

func (c amqpClient) subscribe(topic string) error {
	_, err := c.session.NewReceiver(c.ctx, topic, &amqp.ReceiverOptions{SourceCapabilities: []string{"topic"}})
	return err
}

func (c amqpClient) publish(topic string, n int, body []byte) error {
	sender, err := c.session.NewSender(c.ctx, topic, &amqp.SenderOptions{TargetCapabilities: []string{"topic"}})
	if err != nil {
		return err
	}
	return atOnce(n, func() error { return sender.Send(c.ctx, amqp.NewMessage(body), nil) })
}

func (c amqpClient) awaitEnd() { <-c.conn.Done() }
func (c amqpClient) close()    { c.socket.Close() }

type stompClient struct {
	conn   net.Conn
	frames *bufio.Reader
}

func dialSTOMP(ctx context.Context, address string, as login) (client, error) {
	conn, err := dialSocket(ctx, address, as)
	if err != nil {
		return nil, err
	}
	c := stompClient{conn, bufio.NewReader(conn)}
	return c, c.ask("CONNECTED", "CONNECT\naccept-version:1.2\nlogin:%s\npasscode:%s\n\n\x00", as.user, as.password)
}

func (c stompClient) ask(want, format string, args ...any) error {
	fmt.Fprintf(c.conn, format, args...)
	answer, err := c.frames.ReadString(0)
	if err == nil && !strings.HasPrefix(strings.TrimLeft(answer, "\n"), want) {
		return errors.New(answer)
	}
	return err
}

func (c stompClient) subscribe(topic string) error {
	return c.ask("RECEIPT", "SUBSCRIBE\nid:%s\ndestination:/topic/%[1]s\nreceipt:1\n\n\x00", topic)
}

func (c stompClient) publish(topic string, n int, body []byte) error {
	const frame = "SEND\ndestination:/topic/%s\n%s\n%s\x00"
	for range n - 1 {
		fmt.Fprintf(c.conn, frame, topic, "", body)
	}
	return c.ask("RECEIPT", frame, topic, "receipt:1\n", body)
}

func (c stompClient) awaitEnd() { _, _ = io.Copy(io.Discard, c.frames) }
func (c stompClient) close()    { c.conn.Close() }

// An httpClient has a session for each request.
type httpClient struct {
	ctx    context.Context
	cancel context.CancelFunc
	client *http.Client
	root   string
	as     login
	events io.Reader
}

func newHTTPClient(ctx context.Context, address string, as login) *httpClient {
	c := &httpClient{client: &http.Client{Transport: &http.Transport{TLSClientConfig: as.tls, DisableKeepAlives: true}}, root: "http://" + address, as: as}
	if c.ctx, c.cancel = context.WithCancel(ctx); as.tls != nil {
		c.root = "https://" + address
	}
	return c
}

func dialHTTP(ctx context.Context, address string, as login) (client, error) {
	return newHTTPClient(ctx, address, as), nil
}

// request returns a body that lasts until it has been read, or the client is closed.
func (c *httpClient) request(method, path, body string) (io.Reader, error) {
	request, err := http.NewRequestWithContext(c.ctx, method, c.root+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("ibm-mq-rest-csrf-token", "1")
	request.Header.Set("Content-Type", "application/json")
	if c.as.user != "" {
		request.SetBasicAuth(c.as.user, c.as.password)
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.ctx, func() { response.Body.Close() })
	if response.StatusCode >= http.StatusMultipleChoices {
		words, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s: %s", response.Status, words)
	}
	return response.Body, nil
}

const topicRoute = "/ibmmq/rest/v3/messaging/qmgr/QM1/topic/"

func (c *httpClient) subscribe(topic string) (err error) {
	c.events, err = c.request(http.MethodGet, topicRoute+topic+"/events", "")
	return err
}

func (c *httpClient) publish(topic string, n int, body []byte) error {
	return atOnce(n, func() error {
		_, err := c.request(http.MethodPost, topicRoute+topic+"/message", string(body))
		return err
	})
}

func (c *httpClient) awaitEnd() { _, _ = io.Copy(io.Discard, c.events) }
func (c *httpClient) close()    { c.cancel() }
