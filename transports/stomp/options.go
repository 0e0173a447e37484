package stomp

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/stomp/internal/frame"
)

// maxMilliseconds is the most that a time.Duration holds.
const maxMilliseconds = math.MaxInt64 / int64(time.Millisecond)

// options reads a frame's optional headers, and keeps the first error. An empty header counts as absent.
type options struct {
	*frame.Frame
	err error
}

func (o *options) flag(name string) (value, given bool) {
	text := o.Get(name)
	if text == "" {
		return false, false
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		o.err = cmp.Or(o.err, sdk.Errorf(sdk.ReasonHeaderError, "the header %s is %.40q; it must be true or false", name, text))
	}
	return value, true
}

func (o *options) isSet(name string) bool {
	value, _ := o.flag(name)
	return value
}

func (o *options) number(reason sdk.Reason, most int64, names ...string) (value int64, given bool) {
	text := o.Get(names...)
	if text == "" {
		return 0, false
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < 0 || value > most {
		o.err = cmp.Or(o.err, sdk.Errorf(reason, "the header %s is %.40q; it must be a whole number from 0 to %d", names[0], text, most))
	}
	return value, true
}

func (o *options) level(name string) *int {
	if level, given := o.number(sdk.ReasonOptionsError, sdk.MaxLevel, name); given {
		return new(int(level))
	}
	return nil
}

func (o *options) since() time.Time {
	text := o.Get("since")
	if text == "" {
		return time.Time{}
	}
	since, err := sdk.ParseSince(text, time.Now())
	o.err = cmp.Or(o.err, err)
	return since
}
