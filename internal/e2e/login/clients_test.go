package login_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/Azure/go-amqp"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/graftmq/graftmq/sdk/client"
)

// A login is what a client shows.
type login struct {
	user, password string
	tls            *tls.Config
}

// named is for the protocols that send no password without a name.
func (l login) named() string {
	if l.password == "" {
		return l.user
	}
	return cmp.Or(l.user, "anything")
}

func (l login) scheme(plain, secure string) string {
	if l.tls != nil {
		return secure
	}
	return plain
}

// A connected client can be asked whether the broker has hung up.
type connected struct {
	isGone func() bool
	close  func()
}

var clients = map[string]func(ctx context.Context, address string, l login) (connected, error){
	"grpc": func(ctx context.Context, address string, l login) (connected, error) {
		c, err := client.Connect(ctx, client.Options{Addresses: []string{address}, User: l.user, Password: l.password, TLS: l.tls, RetryFor: -1})
		return connected{
			func() bool { _, err := c.Command(ctx, "PING QMGR"); return err != nil },
			func() { _ = c.Close(ctx) }, // The broker may have hung up.
		}, err
	},
	"mqtt": func(_ context.Context, address string, l login) (connected, error) {
		c := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(l.scheme("tcp://", "ssl://") + address).SetTLSConfig(l.tls).
			SetProtocolVersion(4).SetAutoReconnect(false).SetUsername(l.named()).SetPassword(l.password))
		connecting := c.Connect()
		connecting.Wait()
		return connected{func() bool { return !c.IsConnectionOpen() }, func() { c.Disconnect(0) }}, connecting.Error()
	},
	"amqp": func(ctx context.Context, address string, l login) (connected, error) {
		options := &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(l.named(), l.password), TLSConfig: l.tls}
		if l.tls != nil {
			options.SASLType = amqp.SASLTypeExternal("")
		} else if l.named() == "" {
			options.SASLType = amqp.SASLTypeAnonymous()
		}
		conn, err := amqp.Dial(ctx, l.scheme("amqp://", "amqps://")+address, options)
		if err == nil {
			_, err = conn.NewSession(ctx, nil)
		}
		return connected{func() bool { return conn.Err() != nil }, func() { conn.Close() }}, err
	},
	"stomp": func(ctx context.Context, address string, l login) (connected, error) {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return connected{}, err
		}
		if l.tls != nil {
			conn = tls.Client(conn, l.tls)
		}
		fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\nlogin:%s\npasscode:%s\n\n\x00", l.user, l.password)
		frames := bufio.NewReader(conn)
		if answer, err := frames.ReadString(0); !strings.HasPrefix(answer, "CONNECTED") {
			return connected{}, errors.Join(errors.New(answer), err, conn.Close())
		}
		rest, ended := context.WithCancel(ctx)
		go func() {
			defer ended()
			_, _ = io.Copy(io.Discard, frames) // It ends either way.
		}()
		return connected{func() bool { return rest.Err() != nil }, func() { conn.Close() }}, nil
	},
	"http":    getting("/ibmmq/rest/v3/messaging/qmgr/QM1/queue/Q/message"),
	"console": getting("/metrics"),
}

// getting keeps its connection between requests, and sends a password that has no name as a bearer token.
func getting(path string) func(context.Context, string, login) (connected, error) {
	return func(ctx context.Context, address string, l login) (connected, error) {
		transport := &http.Transport{TLSClientConfig: l.tls}
		get := func() error {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, l.scheme("http://", "https://")+address+path, nil) // It is a URL.
			if l.user != "" {
				request.SetBasicAuth(l.user, l.password)
			} else if l.password != "" {
				request.Header.Set("Authorization", "Bearer "+l.password)
			}
			response, err := transport.RoundTrip(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode >= http.StatusMultipleChoices {
				return fmt.Errorf("%s: %s", response.Status, body)
			}
			return nil
		}
		return connected{func() bool { return get() != nil }, transport.CloseIdleConnections}, get()
	}
}
