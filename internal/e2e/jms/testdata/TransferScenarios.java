import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import java.util.List;
import org.apache.qpid.jms.JmsQueue;

final class TransferScenarios extends Scenarios {
    private static final Queue AUDIT = new JmsQueue("AUDIT");
    private static final Queue REPORTS = new JmsQueue("REPORTS");

    public void aStreamedCopyOutlastsItsMessage() throws Exception {
        Broker broker = broker("DEFINE QLOCAL(AUDIT)", "ALTER QLOCAL(Q) STREAMQ(AUDIT) STRMQOS(MUSTDUP)");
        JMSContext jms = connect(broker);
        Message sent = jms.createTextMessage("brief");
        jms.createProducer().setTimeToLive(1).send(Q, sent);
        await(0, () -> broker.depth("Q"));
        JMSConsumer audit = jms.createConsumer(AUDIT);
        Message copy = receive(audit, "brief");
        assertEquals(List.of(sent.getJMSMessageID(), 0L), List.of(copy.getJMSMessageID(), copy.getJMSExpiration()));

        broker.mqsc("ALTER QLOCAL(AUDIT) CAPEXPRY(36000)");
        jms.createProducer().setTimeToLive(1).send(Q, "capped");
        assertTrue(receive(audit, "capped").getJMSExpiration() > System.currentTimeMillis() + TIMEOUT);
        broker.mqsc("ALTER QLOCAL(AUDIT) PUT(DISABLED)");
        refused("(2051)", () -> send(jms, Q, "refused"));
    }

    private static Message ask(JMSContext jms, String report, int option, long timeToLive) {
        Message message = jms.createTextMessage(report);
        jms.createProducer().setJMSReplyTo(REPORTS).setProperty("JMS_IBM_Report_" + report, option).setTimeToLive(timeToLive)
                .send(Q, message);
        return message;
    }

    private static Message expectReport(JMSContext jms, Message about, int feedback) throws JMSException {
        try (JMSConsumer reports = jms.createConsumer(REPORTS, "JMSCorrelationID = '" + about.getJMSMessageID() + "'")) {
            Message report = reports.receive(TIMEOUT);
            assertEquals(List.of(about.getJMSMessageID(), 4, feedback),
                List.of(report.getJMSCorrelationID(), report.getIntProperty("JMS_IBM_MsgType"),
                        report.getIntProperty("JMS_IBM_Feedback")));
            return report;
        }
    }

    public void eachKindOfReportReachesItsSender() throws JMSException {
        Broker broker = start("QM1", true)
                .mqsc("DEFINE QLOCAL(REPORTS)", "ALTER QMGR DEADQ(BAD)", "ALTER QLOCAL(Q) BOTHRESH(1) BOQNAME('')");
        JMSContext before = connect(broker);
        expectReport(before, ask(before, "Expiration", 2097152, 1), 258);
        assertEquals("COA", expectReport(before, ask(before, "COA", 1792, 0), 259).getBody(String.class));
        Message delivered = ask(before, "COD", 2048, 0);
        Message poison = ask(before, "Exception", 16777216, 0);
        refused("(2027)", () -> before.createProducer().setProperty("JMS_IBM_Report_COA", 256).send(Q, "no reply-to"));
        before.close();
        broker.kill();
        broker.restart();

        JMSContext transacted = connect(broker.url(), JMSContext.SESSION_TRANSACTED);
        JMSConsumer consumer = transacted.createConsumer(Q);
        receive(consumer, "COA", "COD");
        transacted.commit();
        receive(consumer, "Exception");
        transacted.rollback();
        JMSContext jms = connect(broker);
        expectReport(jms, delivered, 260);
        expectReport(jms, poison, 2362);
        assertEquals(List.of(), drain(jms.createConsumer(REPORTS)));
    }

    public void aMovedMessageIsUnchanged() throws Exception {
        Broker broker = broker("DEFINE SUB(S) TOPICSTR('pay/#') DEST(BAD)");
        JMSContext jms = connect(broker);
        for (String region : List.of("us", "eu", "eu")) {
            jms.createProducer().setProperty("region", region).setTimeToLive(3_600_000).setPriority(7)
                    .send(jms.createTopic("pay/" + region), region);
        }
        Message before = (Message) jms.createBrowser(jms.createQueue("BAD"), "region = 'eu'").getEnumeration().nextElement();
        broker.cli("", "move", "BAD", "Q", "--selector", "region = 'eu'", "--count", "1");
        Message after = receive(jms.createConsumer(Q), "eu");
        assertEquals(describe(before), describe(after));
        assertEquals(2, broker.depth("BAD"));
    }

    private static List<Object> describe(Message m) throws JMSException {
        return List.of(m.getJMSMessageID(), m.getJMSDestination(), m.getJMSTimestamp(), m.getJMSExpiration(),
                m.getJMSPriority(), properties(m));
    }
}
