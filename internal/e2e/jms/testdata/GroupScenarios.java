import jakarta.jms.Destination;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Topic;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.qpid.jms.JmsTopic;

final class GroupScenarios extends Scenarios {
    private static void sendInGroup(JMSContext jms, Destination to, String group, int sequence) {
        jms.createProducer().setProperty("JMSXGroupID", group).setProperty("JMSXGroupSeq", sequence)
                .send(to, group + " " + sequence);
    }

    /** One consumer takes a group and never reads it. Eight listeners share the others. */
    private void groupsKeepTheirConsumersAndOrder(Destination to) throws Exception {
        final int groups = 24;
        final int each = 10;
        Broker broker = start("QM1", true);
        String url = broker.url() + "?jms.prefetchPolicy.all=5";
        JMSContext sender = connect(url, JMSContext.SESSION_TRANSACTED);
        JMSConsumer slow = consumer(connect(url, JMSContext.CLIENT_ACKNOWLEDGE), to);
        for (int sequence = 1; sequence <= each; sequence++) {
            sendInGroup(sender, to, "slow", sequence);
        }
        sender.commit();
        receive(slow, "slow 1");

        Map<String, List<String>> seen = new ConcurrentHashMap<>();
        AtomicInteger count = new AtomicInteger();
        for (int i = 0; i < 8; i++) {
            int listener = i;
            consumer(connect(url, JMSContext.AUTO_ACKNOWLEDGE), to).setMessageListener(message -> {
                try {
                    seen.computeIfAbsent(message.getStringProperty("JMSXGroupID"), group -> new CopyOnWriteArrayList<>())
                        .add(listener + " " + message.getIntProperty("JMSXGroupSeq"));
                    count.incrementAndGet();
                } catch (JMSException e) {
                    throw new IllegalStateException(e);
                }
            });
        }
        for (int sequence = 1; sequence <= each; sequence++) {
            for (int group = 0; group < groups; group++) {
                sendInGroup(sender, to, "g" + group, sequence);
            }
        }
        sender.commit();
        await(groups * each, count::get);
        assertFalse(seen.containsKey("slow"));
        Set<String> owners = new HashSet<>();
        for (List<String> got : seen.values()) {
            String owner = got.get(0).split(" ")[0];
            owners.add(owner);
            assertEquals(IntStream.rangeClosed(1, each).mapToObj(sequence -> owner + " " + sequence).toList(), got);
        }
        assertTrue("only these listeners had work: " + owners, owners.size() > 1);
    }

    private static JMSConsumer consumer(JMSContext jms, Destination from) {
        return from instanceof Topic topic ? jms.createSharedDurableConsumer(topic, "s") : jms.createConsumer(from);
    }

    public void onAQueue() throws Exception {
        groupsKeepTheirConsumersAndOrder(Q);
    }

    public void onASharedSubscription() throws Exception {
        groupsKeepTheirConsumersAndOrder(new JmsTopic("orders"));
    }

    public void aGroupMovesOnWhenItIsClosedOrItsConsumerEnds() throws Exception {
        Broker broker = broker();
        JMSContext jms = connect(broker);
        JMSContext first = connect(broker.url(), JMSContext.CLIENT_ACKNOWLEDGE);
        JMSConsumer owner = first.createConsumer(Q);
        sendInGroup(jms, Q, "a", 1);
        receive(owner, "a 1");
        JMSConsumer other = jms.createConsumer(Q);
        sendInGroup(jms, Q, "a", 2);
        assertEquals(List.of(), drain(other));
        first.close();
        receive(other, "a 1", "a 2");
        assertEquals(List.of("1"), broker.display("QSTATUS(Q) GROUPS", "GROUPS"));

        sendInGroup(jms, Q, "a", -1);
        assertEquals(-1, receive(other, "a -1").getIntProperty("JMSXGroupSeq"));
        jms.createProducer().setProperty("JMSXGroupID", "b").setProperty("JMS_IBM_Last_Msg_In_Group", true).send(Q, "b");
        receive(other, "b");
        await(List.of("0"), () -> broker.display("QSTATUS(Q) GROUPS", "GROUPS"));
    }
}
