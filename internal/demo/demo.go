// Package demo is a tour of the broker in a terminal. All that it shows is what a real broker, in a process of its
// own, gave to the Go client.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/graftmq/graftmq/sdk/client"
)

// Options say where and how to show the demo.
type Options struct {
	Out    io.Writer
	Colour bool
	// Pause is the time to read one line.
	Pause time.Duration
	// Environment is the broker's.
	Environment []string
}

type tour struct {
	screen
	broker *process
	client *client.Client
}

// Run shows the demo, and leaves nothing behind. It fails if the broker does not do what the demo says.
func Run(ctx context.Context, options Options) (err error) {
	folder, err := os.MkdirTemp("", "graftmq-demo-")
	if err != nil {
		return err
	}
	t := &tour{screen: screen{ctx: ctx, Options: options}, broker: &process{folder: folder, environment: options.Environment}}
	defer func() {
		if t.client != nil {
			closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = t.client.Close(closing) // Whatever it has left undone goes with the folder.
		}
		t.broker.stop()
		err = errors.Join(err, os.RemoveAll(folder))
	}()
	for _, step := range []func(context.Context) error{t.start, t.define, t.publish, t.showDeadLetters, t.crash} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	t.heading("Your turn")
	t.say("graftmq serve                        %s", t.paint(dim, "a broker, with no configuration"))
	t.say("graftmq sub 'Price/#'                %s", t.paint(dim, "in a second terminal"))
	t.say("graftmq pub Price/Fruit/Apples 0.40  %s", t.paint(dim, "in a third"))
	return nil
}

func (t *tour) start(ctx context.Context) (err error) {
	t.heading("A broker starts, on a free port and in a temporary folder")
	if err := t.broker.start(ctx); err != nil {
		return err
	}
	t.say("%s  %s", t.broker.ready, t.paint(dim, fmt.Sprintf("(process %d)", t.broker.pid())))
	t.client, err = client.Connect(ctx, client.Options{Addresses: []string{t.broker.address()}, Application: "graftmq demo"})
	return err
}

func (t *tour) define(ctx context.Context) error {
	t.heading("An administrator says, in MQSC, who wants which prices")
	run := func(colour, note, command string) error {
		t.print(t.paint(dim, "* "+note))
		t.say("%s", t.paint(colour, command))
		_, err := t.client.Command(ctx, command)
		return err
	}
	for _, definition := range definitions {
		if err := run(plain, definition.note, definition.command); err != nil {
			return err
		}
	}
	for _, s := range subscribers {
		if err := run(s.colour, s.note, "DEFINE SUB("+s.name+") "+s.attributes); err != nil {
			return err
		}
	}
	return nil
}
