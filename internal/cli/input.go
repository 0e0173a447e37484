package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/graftmq/graftmq/sdk"
)

const byteOrderMark = "\ufeff"

// An input is a message to send, or the failure that ends a stream of them.
type input struct {
	send sdk.Send
	// line is where it was read, or 0.
	line int
	err  error
}

func withBody(base sdk.Send, body []byte) input {
	base.Message.Body = body
	return input{send: base}
}

func argumentInputs(base sdk.Send, bodies []string) iter.Seq[input] {
	return func(yield func(input) bool) {
		for _, body := range bodies {
			if !yield(withBody(base, []byte(body))) {
				return
			}
		}
	}
}

// fileInput is a file as one message; "-" is stdin. It reads no more than it takes to see that a file is too long.
func fileInput(base sdk.Send, path string, stdin io.Reader, maxBody int) iter.Seq[input] {
	read := func() ([]byte, error) {
		source := stdin
		if path != "-" {
			file, err := os.Open(path)
			if err != nil {
				return nil, err
			}
			defer file.Close()
			source = file
		}
		return io.ReadAll(io.LimitReader(source, int64(maxBody)+1))
	}
	return func(yield func(input) bool) {
		body, err := read()
		if len(body) > maxBody {
			err = tooLong(path, maxBody)
		}
		in := withBody(base, body)
		in.err = err
		yield(in)
	}
}

// lineInputs makes a message of each line, without its line ending. In the JSON form, blank lines are skipped.
func lineInputs(base sdk.Send, source io.Reader, jsonl bool, maxBody int) iter.Seq[input] {
	maxLine := maxBody + len(byteOrderMark+"\r\n")
	if jsonl {
		maxLine = len(`\u0000`) * (maxBody + sdk.MaxHeaderBytes)
	}
	return func(yield func(input) bool) {
		scanner := bufio.NewScanner(source)
		scanner.Buffer(make([]byte, min(64<<10, maxLine)), maxLine)
		line := 1
		for ; scanner.Scan(); line++ {
			text := scanner.Bytes()
			if line == 1 || jsonl {
				text = bytes.TrimPrefix(text, []byte(byteOrderMark))
			}
			in := input{line: line}
			switch {
			case line == 1 && (bytes.HasPrefix(text, []byte{0xFF, 0xFE}) || bytes.HasPrefix(text, []byte{0xFE, 0xFF})):
				in.err = errors.New("the input is UTF-16; save it as UTF-8, or send it whole with --file")
			case !jsonl:
				in.send = withBody(base, bytes.Clone(text)).send
			case len(bytes.TrimSpace(text)) == 0:
				continue
			default:
				in.send, in.err = fromJSON(text, base)
			}
			if in.err != nil {
				in.err = fmt.Errorf("line %d: %w", line, in.err)
			}
			if !yield(in) || in.err != nil {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(input{err: tooLong(fmt.Sprintf("line %d", line), maxBody)})
		} else if err != nil {
			yield(input{err: fmt.Errorf("line %d: %w", line, err)})
		}
	}
}

func tooLong(what string, maxBody int) error {
	advice := "split it"
	if maxBody < sdk.MaxBodyBytes {
		advice += fmt.Sprintf(", or raise the limit with ALTER QMGR MAXMSGL(n), up to %d", sdk.MaxBodyBytes)
	}
	return sdk.Errorf(sdk.ReasonTooBigForBroker, "%s is longer than the broker's MAXMSGL(%d); %s", what, maxBody, advice)
}
