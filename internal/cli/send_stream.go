package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

const (
	// sendWindow is how many messages may await their results.
	sendWindow = 4096
	// readAhead is small because the messages in it may be large.
	readAhead = 16
	// maxReported keeps a stream whose every message fails from filling the terminal.
	maxReported = 5
)

// readInputs runs inputs on a goroutine of its own, since nothing interrupts a read of stdin.
func readInputs(ctx context.Context, inputs iter.Seq[input]) <-chan input {
	read := make(chan input, readAhead)
	go func() {
		for in := range inputs {
			select {
			case read <- in:
			case <-ctx.Done():
				return
			}
		}
		close(read)
	}()
	return read
}

type answer struct {
	sdk.Result
	line int
}

// sendStream pipelines the inputs until they end, one fails or ctx ends, and then waits for those in flight.
func sendStream(ctx context.Context, c *client.Client, inputs iter.Seq[input], results *tally) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	waiting, stopWaiting := outlast(ctx, closeGrace)
	defer stopWaiting()

	unread, interrupted := readInputs(reading, inputs), ctx.Done()
	answers := make(chan answer, sendWindow)
	var failure error
	for inFlight := 0; unread != nil || inFlight > 0; {
		next := unread
		if inFlight == sendWindow {
			next = nil
		}
		select {
		case in, more := <-next:
			if more && in.err == nil {
				line := in.line
				in.err = c.SendAsync(ctx, in.send, func(r sdk.Result) { answers <- answer{r, line} })
			}
			if more && in.err == nil {
				inFlight++
			} else {
				unread, failure = nil, in.err
			}
		case first := <-answers:
			results.add(first)
			for inFlight--; len(answers) > 0; inFlight-- {
				results.add(<-answers)
			}
			if err := results.flush(); err != nil || results.refused > 0 {
				unread, failure = nil, errors.Join(failure, err)
			}
		case <-interrupted:
			interrupted = nil
			if unread != nil {
				unread, failure = nil, ctx.Err()
			}
		case <-waiting.Done():
			return fmt.Errorf("%w while %d messages were unanswered, which the broker may or may not have", ctx.Err(), inFlight)
		}
	}
	return failure
}

// sendTransaction reads all the inputs, and commits them as one.
func sendTransaction(ctx context.Context, c *client.Client, inputs iter.Seq[input], results *tally) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	transaction := c.Begin()
	var lines []int
	for unread, more := readInputs(reading, inputs), true; more; {
		var in input
		select {
		case in, more = <-unread:
		case <-ctx.Done():
		}
		if more && in.err == nil && ctx.Err() == nil {
			in.err = transaction.Send(in.send)
			lines = append(lines, in.line)
		}
		// Ctrl-C also ends the program that feeds stdin, which must not pass for the end of the input.
		if err := errors.Join(in.err, ctx.Err()); err != nil {
			return fmt.Errorf("%w; nothing was sent", err)
		}
	}
	waiting, stopWaiting := outlast(ctx, closeGrace)
	defer stopWaiting()
	accepted, err := transaction.Commit(waiting)
	if err != nil {
		return err
	}
	for i, result := range accepted {
		results.add(answer{result, lines[i]})
	}
	return results.flush()
}

// A tally reports the results of messages, which come in the order they were sent.
type tally struct {
	app  *app
	acks bool
	// single is a lone message, which needs no number.
	single bool

	answered, refused, warned, duplicates int
	unprinted                             []byte
}

func (t *tally) add(a answer) {
	t.answered++
	if a.Err != nil {
		if t.refused++; t.refused <= maxReported {
			t.print(a, a.Err)
		}
		return
	}
	if a.Duplicate {
		t.duplicates++
	}
	if a.Warning != sdk.ReasonNone {
		if t.warned++; t.warned <= maxReported {
			t.print(a, sdk.Errorf(a.Warning, "%s", a.Warning.Meaning()))
		}
	}
	if t.acks {
		t.unprinted = append(strconv.AppendInt(t.unprinted, int64(t.answered), 10), '\n')
	}
}

func (t *tally) print(a answer, err error) {
	if a.line > 0 {
		err = fmt.Errorf("line %d: %w", a.line, err)
	} else if !t.single {
		err = fmt.Errorf("message %d: %w", t.answered, err)
	}
	t.app.printError(err)
}

func (t *tally) flush() error {
	if len(t.unprinted) == 0 {
		return nil
	}
	_, err := t.app.Stdout.Write(t.unprinted)
	t.unprinted = t.unprinted[:0]
	if err != nil {
		t.acks = false
		return fmt.Errorf("cannot print the acknowledgements: %w", err)
	}
	return nil
}

// finish says how far a stream got if it did not get to its end, and returns the exit status.
func (t *tally) finish(err error) error {
	if err != nil {
		t.app.printError(err)
	}
	if t.duplicates > 0 {
		fmt.Fprintf(t.app.Stderr, "graftmq: the broker had %s already, and kept no second copy\n", prose.Count(t.duplicates, "message"))
	}
	switch {
	case err != nil || t.refused > 0:
		if t.answered > 0 && !t.single {
			fmt.Fprintf(t.app.Stderr, "graftmq: stopped after message %d: %d accepted, %d failed\n", t.answered, t.answered-t.refused, t.refused)
		}
		return exitFailed
	case t.warned > 0:
		if t.warned > maxReported {
			fmt.Fprintf(t.app.Stderr, "graftmq: %d of %d messages had a warning\n", t.warned, t.answered)
		}
		return exitWarning
	}
	return nil
}
