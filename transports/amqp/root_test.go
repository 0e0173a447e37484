package amqp_test

import (
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestAConnectionIsRootedOnlyInsideItsListener(t *testing.T) {
	r := start(t, brokertest.Options{
		Settings: []string{"transports.amqp.topic_object=UK"},
		MQSC: `DEFINE TOPIC(UK) TOPICSTR('eu/uk')
			DEFINE TOPIC(SHOP) TOPICSTR('eu/uk/north/shop')
			DEFINE TOPIC(EU) TOPICSTR('eu')
			DEFINE TOPIC(UKRAINE) TOPICSTR('eu/ukraine')
			DEFINE TOPIC(TWIN) TOPICSTR('us/north/shop')
			SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('reader') AUTHADD(CONNECT)
			SET AUTHREC PROFILE(SHOP) OBJTYPE(TOPIC) PRINCIPAL('reader') AUTHADD(SUB)
			SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('anywhere') AUTHADD(CONNECT)
			SET AUTHREC PROFILE(SYSTEM.BASE.TOPIC) OBJTYPE(TOPIC) PRINCIPAL('anywhere') AUTHADD(PUB,SUB)`,
	})
	r.addUser("correct horse", "reader")
	r.addUser("correct horse", "anywhere")
	as := func(user, root string) *amqp.ConnOptions {
		return &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(user, "correct horse"), Properties: map[string]any{"topic-object": root}}
	}
	shop := r.receiver(r.begin(r.dial(as("reader", "SHOP"))), "#", nil)
	uk := r.begin(r.dial(as("anywhere", "UK")))
	r.send(uk, "topic://south/prices", "outside")
	r.send(uk, "topic://north/shop/prices", "inside")
	r.equal(r.next(shop, "inside").ApplicationProperties["MQTopicString"], "prices")

	for root, want := range map[string]struct {
		condition amqp.ErrCond
		reason    sdk.Reason
	}{
		"EU": {amqp.ErrCondUnauthorizedAccess, sdk.ReasonNotAuthorized}, "UKRAINE": {amqp.ErrCondUnauthorizedAccess, sdk.ReasonNotAuthorized},
		"TWIN": {amqp.ErrCondUnauthorizedAccess, sdk.ReasonNotAuthorized}, "SYSTEM.BASE.TOPIC": {amqp.ErrCondUnauthorizedAccess, sdk.ReasonNotAuthorized},
		"MISSING": {amqp.ErrCondNotFound, sdk.ReasonUnknownObject}, "": {amqp.ErrCondInvalidField, sdk.ReasonOptionsError},
	} {
		refused := r.dial(as("anywhere", root))
		<-refused.Done()
		r.refused(refused.Err(), want.condition, want.reason)
	}
}
