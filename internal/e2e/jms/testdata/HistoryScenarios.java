import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Topic;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.qpid.jms.JmsTopic;

final class HistoryScenarios extends Scenarios {
    private static final Topic ORDERS = new JmsTopic("orders/eu");
    private static final String KEEP = "DEFINE TOPIC(ORDERS) TOPICSTR('orders') HISTORY(3600)";

    public void subscribersJoinAStreamWithNoGapOrRepeat() throws Exception {
        final int count = 400;
        Broker broker = start("QM1", true).mqsc(KEEP);
        JMSContext publisher = connect(broker);
        List<JMSConsumer> consumers = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            publisher.createProducer().setDeliveryMode(DeliveryMode.NON_PERSISTENT).setProperty("n", i)
                    .send(ORDERS, String.valueOf(i));
            if (i % 50 == 0) {
                JMSContext jms = connect(broker.url() + "?jms.prefetchPolicy.all=10", JMSContext.AUTO_ACKNOWLEDGE);
                consumers.add(jms.createConsumer(jms.createTopic("topic://orders/#?since=10m"), "n <> 7"));
            }
        }
        for (JMSConsumer consumer : consumers) {
            receive(consumer, IntStream.range(0, count).filter(n -> n != 7).mapToObj(String::valueOf).toArray(String[]::new));
            assertEquals(List.of(), drain(consumer));
        }
    }

    public void aDurableSubscriptionStartsOnceAndCanBeRewound() throws JMSException {
        Broker broker = start("QM1", true).mqsc(KEEP);
        Topic past = new JmsTopic("topic://orders/#?since=" + Instant.now().minusSeconds(600));
        send(connect(broker), ORDERS, "a", "b");
        broker.kill();
        broker.restart();
        JMSContext jms = connect(broker);
        try (JMSConsumer consumer = jms.createSharedDurableConsumer(past, "BILLING")) {
            assertEquals("orders/eu", receive(consumer, "a", "b").getStringProperty("MQTopicString"));
        }
        send(jms, ORDERS, "c");
        JMSConsumer resumed = jms.createSharedDurableConsumer(past, "BILLING");
        assertEquals(List.of("c"), drain(resumed));
        broker.mqsc("RESET SUB(BILLING) SINCE('1h')");
        receive(resumed, "a", "b", "c");
        refused("has no history", () -> jms.createConsumer(jms.createTopic("topic://prices?since=1h")));
    }
}
