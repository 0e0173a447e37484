import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

final class DuplicateScenarios extends Scenarios {
    private static void sendWithId(JMSContext jms, String... ids) {
        for (String id : ids) {
            jms.createProducer().setProperty("_AMQ_DUPL_ID", id).send(Q, id);
        }
    }

    public void anIdIsTakenOnceInTransactionsAndAcrossACrash() throws JMSException {
        Broker broker = start("QM1", true);
        sendWithId(connect(broker), "a", "a");
        JMSContext transacted = connect(broker.url(), JMSContext.SESSION_TRANSACTED);
        sendWithId(transacted, "b");
        transacted.rollback();
        sendWithId(transacted, "a", "b", "b", "c");
        transacted.commit();
        broker.kill();
        broker.restart();
        JMSContext jms = connect(broker);
        sendWithId(jms, "a", "c", "d");
        assertEquals(List.of("a", "b", "c", "d"), drain(jms.createConsumer(Q)));
    }

    /** The broker stores a message, and dies before its answer has reached the sender. Returns what is on Q after the resend. */
    private List<String> failOver(String check) throws Exception {
        Broker broker = start("QM1", true).mqsc("ALTER QLOCAL(Q) DUPCHECK(" + check + ")");
        Wire wire = new Wire(broker);
        String url = "failover:(" + wire.url() + "," + broker.url() + ")?failover.maxReconnectDelay=100&jms.clientID=till";
        JMSProducer producer = connect(url, JMSContext.AUTO_ACKNOWLEDGE).createProducer().send(Q, "answered");
        wire.loseAnswers();
        CompletableFuture<?> sent = CompletableFuture.runAsync(() -> producer.send(Q, "in doubt"));
        // A browser is shown only what is on disk.
        await("answered\nin doubt\n", () -> broker.cli("", "get", "Q", "--browse"));
        broker.kill();
        broker.restart();
        sent.get(TIMEOUT, TimeUnit.MILLISECONDS);
        return drain(connect(broker).createConsumer(Q));
    }

    public void aResendAfterAFailOverIsKnownByItsMessageId() throws Exception {
        assertEquals(List.of("answered", "in doubt"), failOver("MSGID"));
    }

    public void withoutThatCheckItIsStoredTwice() throws Exception {
        assertEquals(List.of("answered", "in doubt", "in doubt"), failOver("PROPERTY"));
    }
}
