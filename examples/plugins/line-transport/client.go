package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/graftmq/graftmq/sdk"
)

const (
	maxLineBytes = 64 << 10
	// window bounds both the commands that await their answer and the messages that await a slow subscriber.
	window = 256
)

var errQuit = errors.New("the client said goodbye")

type client struct {
	conn   net.Conn
	broker sdk.Broker
	// session is opened by the first command.
	session    sdk.Session
	delivering sync.WaitGroup
	// answers holds the outcome of each command, in order, as a promise.
	answers chan chan error
}

func serveClient(ctx context.Context, broker sdk.Broker, conn net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { conn.Close() })

	c := &client{conn: conn, broker: broker, answers: make(chan chan error, window)}
	var answering sync.WaitGroup
	answering.Go(func() { c.writeAnswers(ctx) })
	err := c.readCommands(ctx)
	close(c.answers)
	answering.Wait()

	hangUp()
	if c.session != nil {
		_ = c.session.Close(context.WithoutCancel(ctx), sdk.CloseOptions{Lost: !errors.Is(err, errQuit)}) // The client has gone.
	}
	c.delivering.Wait()
}

// readCommands drops a last line without an end, which may be half of a message.
func (c *client) readCommands(ctx context.Context) error {
	for lines := bufio.NewReaderSize(c.conn, maxLineBytes); ; {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			c.promise() <- fmt.Errorf("a line may have %d bytes", maxLineBytes)
		}
		if err != nil {
			return err
		}
		if command := strings.TrimRight(string(line), "\r\n"); command != "" {
			if err := c.run(ctx, command, c.promise()); err != nil {
				return err
			}
		}
	}
}

func (c *client) promise() chan error {
	answer := make(chan error, 1)
	c.answers <- answer
	return answer
}

// run sees to it that the command is answered. Its own error ends the connection.
func (c *client) run(ctx context.Context, command string, answer chan<- error) error {
	verb, arguments, _ := strings.Cut(command, " ")
	first, rest, _ := strings.Cut(arguments, " ")
	verb = strings.ToUpper(verb)
	if c.session == nil {
		if verb == "LOGIN" {
			err := c.connect(ctx, first, rest)
			answer <- err
			return err
		}
		if err := c.connect(ctx, "", ""); err != nil {
			answer <- err
			return err
		}
	}
	switch verb {
	case "PUB":
		send := sdk.Send{Message: sdk.Message{Topic: first, Body: []byte(rest)}}
		c.session.Send(ctx, []sdk.Send{send}, func(results []sdk.Result) { answer <- results[0].Err })
	case "SUB":
		subscribed, err := c.session.Subscribe(ctx, sdk.Subscription{Topic: first, Selector: rest}, sdk.ConsumerOptions{AutoAck: true})
		if err == nil {
			c.session.Credit(subscribed.Consumer, window)
		}
		answer <- err
	case "QUIT":
		answer <- nil
		return errQuit
	default:
		answer <- errors.New("want PUB, SUB or QUIT, or LOGIN as the first line")
	}
	return nil
}

// connect passes the login on. The broker checks it, and every right after it.
func (c *client) connect(ctx context.Context, user, password string) error {
	session, err := c.broker.Connect(ctx, sdk.ConnectOptions{
		User: user, Password: password, Protocol: "line", RemoteAddress: c.conn.RemoteAddr().String(),
	})
	if err != nil {
		return err
	}
	c.session = session
	c.delivering.Go(func() { c.deliver(ctx) })
	return nil
}

func (c *client) writeAnswers(ctx context.Context) {
	for answer := range c.answers {
		select {
		case err := <-answer:
			c.writeOutcome(err)
		case <-ctx.Done():
		}
	}
}

func (c *client) writeOutcome(err error) {
	if err == nil {
		fmt.Fprintln(c.conn, "OK")
	} else {
		fmt.Fprintln(c.conn, "ERR", strings.Join(strings.Fields(err.Error()), " "))
	}
}

// deliver gives credit back only for what it has written, so a slow client's backlog stays in the broker.
func (c *client) deliver(ctx context.Context) {
	defer c.conn.Close()
	for {
		events, err := c.session.Receive(ctx)
		for _, event := range events {
			switch event.Kind {
			case sdk.Delivered:
				fmt.Fprintf(c.conn, "MSG %q %q\n", event.Message.Topic, event.Message.Body)
				c.session.Credit(event.Consumer, 1)
			case sdk.Ended:
				err = event.Err
			}
		}
		if err != nil {
			c.writeOutcome(err)
			return
		}
	}
}
