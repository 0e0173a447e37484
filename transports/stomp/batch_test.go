package stomp

import (
	"context"
	"errors"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

func TestNoReceiptFollowsADroppedBatch(t *testing.T) {
	c := &connection{answers: make(chan *answer, 2), batch: batch{sends: make([]sdk.Send, 1), receipts: []string{"dropped"}}}
	c.ctx, c.fail = context.WithCancelCause(t.Context())
	c.fail(sdk.ReasonQueueDeleted)
	c.confirm("later")
	first := <-c.answers
	if v := <-first.verdict; first.receipts[0] != "dropped" || v.accepted != 0 || !errors.Is(v.err, sdk.ReasonQueueDeleted) {
		t.Errorf("the first answer is %+v, for %q", v, first.receipts)
	}
}
