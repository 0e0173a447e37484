package stomp_test

import (
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestTextClosesAGroup(t *testing.T) {
	t.Parallel()
	b := start(t, brokertest.Linked, "DEFINE QLOCAL(Q)")
	p := connect(t, b)
	p.do("SUBSCRIBE", "id:0", "destination:/queue/Q", "ack:client-individual")
	for _, step := range []struct{ header, groups string }{
		{"JMSXGroupSeq:1", "1"}, {"JMSXGroupSeq:-1", "0"}, {"JMS_IBM_Last_Msg_In_Group:false", "1"}, {"JMS_IBM_Last_Msg_In_Group:true", "0"},
	} {
		p.send("/queue/Q", "m", "JMSXGroupID:g", step.header)
		p.do("ACK", p.message("m", step.header).id())
		if got := b.MQSC("DISPLAY QSTATUS(Q) GROUPS")[0]["GROUPS"]; got != step.groups {
			t.Errorf("after %s there are %s groups, want %s", step.header, got, step.groups)
		}
	}
}

func TestATransactionLeavesOutItsDuplicates(t *testing.T) {
	t.Parallel()
	b := start(t, brokertest.Linked, "DEFINE QLOCAL(Q)")
	p := connect(t, b)
	p.send("/queue/Q", "first", "_AMQ_DUPL_ID:1")
	p.do("BEGIN", "transaction:t")
	for _, id := range []string{"1", "2", "2"} {
		p.send("/queue/Q", id, "_AMQ_DUPL_ID:"+id, "transaction:t")
	}
	p.do("COMMIT", "transaction:t")
	wantDepth(t, b, "Q", "2")
}

func TestAMessageThatWaitsAfterANackHoldsUpTheNext(t *testing.T) {
	t.Parallel()
	b := start(t, brokertest.Linked, "DEFINE QLOCAL(Q) BODELAY(3600000)")
	p := connect(t, b)
	p.send("/queue/Q", "poison")
	p.do("SUBSCRIBE", "id:0", "destination:/queue/Q", "ack:client-individual")
	for range 2 {
		p.do("NACK", p.message("poison").id())
	}
	p.send("/queue/Q", "next")
	b.MQSC("ALTER QLOCAL(Q) BODELAY(0)")
	p.message("poison", "JMSXDeliveryCount:3")
	p.message("next")
}

func TestWhatASubscriberAsksOfThePast(t *testing.T) {
	t.Parallel()
	b := start(t, brokertest.Linked, "DEFINE QLOCAL(Q)\nDEFINE TOPIC(T) TOPICSTR('t') HISTORY(3600)")
	p := connect(t, b)
	p.send("/topic/t", "retained", "JMS_IBM_Retain:1")
	p.do("SUBSCRIBE", "id:asked", "destination:topic://t?reqonly=yes")
	p.message("retained", "retained:true")
	p.send("/topic/t", "live")
	p.do("SUBSCRIBE", "id:past", "destination:topic://t?since=1h")
	p.message("retained", "subscription:past")
	p.message("live", "subscription:past")

	for destination, since := range map[string]string{"/queue/Q": "1h", "/topic/t": "yesterday", "/topic/forgetful": "1h"} {
		p = connect(t, b)
		p.write(wire("SUBSCRIBE", "", "id:0", "destination:"+destination, "since:"+since))
		p.refused("", reason(sdk.ReasonOptionsError))
	}
}
