import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

final class BackoffScenarios extends Scenarios {
    /** Rolls back the first of three messages twice, after which it waits for an hour. */
    private JMSConsumer failTwice(Broker broker, JMSContext jms) throws JMSException {
        fill(broker.mqsc("ALTER QLOCAL(Q) BOTHRESH(0) BODELAY(3600000)"), 3);
        JMSConsumer consumer = jms.createConsumer(Q);
        for (int i = 0; i < 2; i++) {
            receive(consumer, "0");
            jms.rollback();
        }
        return consumer;
    }

    public void othersWaitBehindAFailedMessage() throws JMSException {
        Broker broker = broker();
        JMSConsumer consumer = failTwice(broker, connect(broker.url(), JMSContext.SESSION_TRANSACTED));
        assertEquals(List.of(), drain(consumer));
        JMSConsumer pulling = connect(broker.url() + "?jms.prefetchPolicy.all=0", JMSContext.AUTO_ACKNOWLEDGE).createConsumer(Q);
        assertNull(pulling.receive(1));
        pulling.close();
        broker.mqsc("ALTER QLOCAL(Q) BODELAY(0)");
        assertEquals(3, deliveryCount(receive(consumer, "0")));
        assertEquals(1, deliveryCount(receive(consumer, "1", "2")));
    }

    public void othersMayPassIt() throws JMSException {
        Broker broker = broker("ALTER QLOCAL(Q) BOORDER(PASS)");
        assertEquals(List.of("1", "2"), drain(failTwice(broker, connect(broker.url(), JMSContext.SESSION_TRANSACTED))));
    }

    public void aListenerThatKeepsThrowingIsMadeToWait() throws Exception {
        Broker broker = broker("ALTER QLOCAL(Q) BOTHRESH(0) BODELAY(3600000)");
        JMSContext jms = connect(broker);
        send(jms, Q, "poison");
        AtomicInteger attempts = new AtomicInteger();
        connect(broker).createConsumer(Q).setMessageListener(message -> {
            if (attempts.incrementAndGet() <= 2) {
                throw new IllegalArgumentException("poison");
            }
        });
        await(false, () -> broker.display("QSTATUS(Q)", "BLKMSGID").get(0).isBlank());
        send(jms, Q, "next");
        assertEquals(List.of(2, 2), List.of(attempts.get(), broker.depth("Q")));
        broker.mqsc("ALTER QLOCAL(Q) BODELAY(0)");
        await(0, () -> broker.depth("Q"));
        assertEquals(4, attempts.get());
    }
}
