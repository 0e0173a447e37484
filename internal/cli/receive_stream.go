package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

const (
	// writeBytes is where a run of waiting messages is cut into another write.
	writeBytes = 64 << 10
	// writeGrace is how long after Ctrl-C a write may take to finish.
	writeGrace = time.Second
)

// receiveFlags are what sub and get have in common.
type receiveFlags struct {
	flags           *pflag.FlagSet
	selector        string
	count, prefetch int
	wait            time.Duration
	json            bool
}

func (f *receiveFlags) declare(command *cobra.Command) {
	f.flags = command.Flags()
	f.flags.StringVar(&f.selector, "selector", "", "only messages that match this SQL or CEL `TEXT`")
	f.flags.IntVar(&f.count, "count", 0, "stop after `N` messages")
	f.flags.DurationVar(&f.wait, "wait", 0, "stop after this long without a message, such as 2s")
	f.flags.BoolVar(&f.json, "json", false, "print each message in the JSON form, not just its body")
	f.flags.IntVar(&f.prefetch, "prefetch", 1024, "fetch up to `N` messages ahead; 1 shares slow work evenly")
}

func (f *receiveFlags) check() error {
	switch {
	case f.count < 0:
		return usagef("--count is %d, and must not be negative", f.count)
	case f.wait < 0:
		return usagef("--wait is %s, and must not be negative", f.wait)
	case f.prefetch < 1:
		return usagef("--prefetch is %d, and must be at least 1", f.prefetch)
	}
	return nil
}

func (f *receiveFlags) consumerOptions() client.ConsumerOptions {
	return client.ConsumerOptions{Prefetch: f.prefetch, Limit: f.count}
}

// unaskedPoints is the error of a consumer that has emptied only those points of a queue that it could reach.
type unaskedPoints struct{ error }

// print writes out a consumer's messages, and acknowledges each once it is written. If endless, only --wait makes
// it stop for want of messages.
func (f *receiveFlags) print(ctx context.Context, consumer *client.Consumer, out io.Writer, endless bool) error {
	if f.flags.Changed("count") && f.count == 0 {
		return nil
	}
	writing, stopWriting := outlast(ctx, writeGrace)
	defer stopWriting()
	var text bytes.Buffer
	var unwritten []*client.Delivery
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for {
		delivery, err := f.next(ctx, consumer, endless && !f.flags.Changed("wait"))
		if err == nil && f.json {
			err = encoder.Encode(toJSON(delivery.Message))
		} else if err == nil {
			text.Write(delivery.Body)
			text.WriteByte('\n')
		}
		if err == nil {
			unwritten = append(unwritten, delivery)
			if text.Len() < writeBytes && consumer.Buffered() > 0 {
				continue
			}
		}
		if len(unwritten) > 0 {
			if written, err := write(writing, out, text.Bytes()); !written {
				return err
			}
			for _, delivery := range unwritten {
				delivery.Ack()
			}
			text.Reset()
			unwritten = unwritten[:0]
		}
		switch empty := errors.Is(err, sdk.ReasonNoMessage); {
		case empty && errors.Is(err, sdk.ReasonPointUnavailable):
			return unaskedPoints{err}
		case empty || ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		}
	}
}

func (f *receiveFlags) next(ctx context.Context, consumer *client.Consumer, endless bool) (*client.Delivery, error) {
	if endless {
		return consumer.Next(ctx)
	}
	if f.wait > 0 && consumer.Buffered() == 0 {
		waiting, cancel := context.WithTimeout(ctx, f.wait)
		defer cancel()
		if delivery, err := consumer.Next(waiting); err == nil || waiting.Err() == nil {
			return delivery, err
		}
	}
	// Only the broker can say that there is no message: silence may be a lost connection.
	return consumer.TryNext(ctx)
}

// write gives up, with no error, if ctx ends while a full pipe holds it.
func write(ctx context.Context, out io.Writer, text []byte) (written bool, err error) {
	done := make(chan error, 1)
	go func() {
		_, err := out.Write(text)
		done <- err
	}()
	select {
	case err := <-done:
		return err == nil, err
	case <-ctx.Done():
		return false, nil
	}
}
