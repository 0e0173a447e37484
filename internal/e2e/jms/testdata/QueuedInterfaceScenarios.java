import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.qpid.jms.JmsQueue;

final class QueuedInterfaceScenarios extends Scenarios {
    private static final Queue CONTROL = new JmsQueue("SYSTEM.BROKER.CONTROL.QUEUE");
    private static final Queue STREAM = new JmsQueue("SYSTEM.BROKER.DEFAULT.STREAM");

    /** Returns a producer of a command with more psc properties, such as "Topic=a". */
    private static JMSProducer command(JMSContext jms, String command, String... properties) {
        JMSProducer producer = jms.createProducer().setProperty("psc_Command", command);
        for (String property : properties) {
            String[] parts = property.split("=", 2);
            producer.setProperty("psc_" + parts[0], parts[1]);
        }
        return producer;
    }

    /** Puts a command on the control queue, expects that reason code or 0, and returns the response. */
    private static Message ask(JMSContext jms, int reason, JMSProducer command) throws JMSException {
        Queue replies = jms.createTemporaryQueue();
        Message request = jms.createTextMessage("asked");
        command.setJMSReplyTo(replies).send(CONTROL, request);
        try (JMSConsumer consumer = jms.createConsumer(replies)) {
            Message response = consumer.receive(TIMEOUT);
            assertEquals(request.getJMSMessageID(), response.getJMSCorrelationID());
            assertEquals(response.getStringProperty("pscr_Response_Text"), reason == 0 ? "ok" : "error",
                    response.getStringProperty("pscr_Completion"));
            assertTrue(reason == 0 || reason == response.getIntProperty("pscr_Response_Reason"));
            return response;
        }
    }

    public void everyCommand() throws JMSException {
        JMSContext jms = connect(broker());
        JMSConsumer subscriber = jms.createConsumer(Q);
        String[] subscription = {"Topic=prices/#", "QName=Q", "Filter=kind = 'Gala'"};
        ask(jms, 0, command(jms, "RegSub", subscription).setProperty("psc_SubUserData", "till 1"));
        command(jms, "Publish", "Topic=prices/pears").setProperty("kind", "Conference").send(STREAM, "60");
        command(jms, "Publish", "Topic=prices/apples", "PubOpt=RetainPub").setProperty("kind", "Gala").send(STREAM, "40");
        assertEquals("till 1", receive(subscriber, "40").getStringProperty("MQSubUserData"));

        ask(jms, 0, command(jms, "ReqUpdate", subscription));
        receive(subscriber, "40");
        ask(jms, 0, command(jms, "DeletePub", "Topic=prices/+"));
        ask(jms, 3077, command(jms, "ReqUpdate", subscription));
        ask(jms, 0, command(jms, "DeregSub", subscription));
        ask(jms, 0, command(jms, "Publish", "Topic=prices/apples").setProperty("kind", "Gala"));
        assertEquals(List.of(), drain(subscriber));
    }

    public void aTopicSubscriberGetsAnOrdinaryPublication() throws JMSException {
        JMSContext jms = connect(broker());
        JMSConsumer subscriber = jms.createConsumer(jms.createTopic("prices/#"));
        MapMessage prices = jms.createMapMessage();
        prices.setInt("apples", 40);
        command(jms, "Publish", "Topic=prices/fruit").setProperty("crates", 5).send(STREAM, prices);
        MapMessage got = (MapMessage) subscriber.receive(TIMEOUT);
        assertEquals(40, got.getInt("apples"));
        assertEquals(Integer.valueOf(5), got.getObjectProperty("crates"));
        assertEquals(jms.createTopic("prices/fruit"), got.getJMSDestination());
        assertFalse(got.propertyExists("psc_Command") || got.propertyExists("psc_Topic"));
    }

    public void correlationIdTellsSubscribersApart() throws JMSException {
        JMSContext jms = connect(broker());
        byte[] mine = Arrays.copyOf(new byte[] {1, 2, 3}, 24);
        ask(jms, 0, command(jms, "RegSub", "Topic=a", "QName=Q", "RegOpt=CorrelAsId").setJMSCorrelationIDAsBytes(mine));
        ask(jms, 0, command(jms, "Publish", "Topic=a", "QName=Q", "PubOpt=OtherSubsOnly CorrelAsId")
                .setJMSCorrelationIDAsBytes(mine));
        send(jms, jms.createTopic("a"), "another's");
        assertArrayEquals(mine, receive(jms.createConsumer(Q), "another's").getJMSCorrelationIDAsBytes());
    }

    public void commandsHaveTheirSendersRights() throws JMSException {
        Broker broker = broker("DEFINE TOPIC(PRICES) TOPICSTR('prices')", "ALTER QMGR DEADQ(BAD)");
        for (String user : List.of("alice", "bob")) {
            broker.addUser(user, "PROFILE('**') OBJTYPE(QUEUE) AUTHADD(PUT,GET)",
                    "PROFILE(PRICES) OBJTYPE(TOPIC) AUTHADD(PUB,SUB)");
        }
        JMSContext alice = logIn(broker, "alice");
        JMSContext bob = logIn(broker, "bob");
        ask(alice, 0, command(alice, "RegSub", "Topic=prices", "QName=Q"));
        ask(bob, 3151, command(bob, "DeregSub", "Topic=prices", "QName=Q"));
        ask(bob, 2035, command(bob, "Publish", "Topic=secret"));
        ask(bob, 0, command(bob, "Publish", "Topic=prices"));
        assertEquals("bob", receive(alice.createConsumer(Q), "asked").getStringProperty("JMSXUserID"));
        assertEquals("secret", receive(alice.createConsumer(alice.createQueue("BAD")), "asked", "asked")
                .getStringProperty("psc_Topic"));
    }

    public void manySendersWaitForAFullSubscriberAndKeepTheirOrder() throws Exception {
        int senders = 8;
        int each = 25;
        Broker broker = start("QM1", true).mqsc("ALTER QLOCAL(Q) MAXDEPTH(50)");
        JMSContext jms = connect(broker);
        ask(jms, 0, command(jms, "RegSub", "Topic=orders/+", "QName=Q"));
        List<CompletableFuture<Void>> sending = new ArrayList<>();
        for (int sender = 0; sender < senders; sender++) {
            JMSContext own = connect(broker.url(), JMSContext.SESSION_TRANSACTED);
            JMSProducer producer = command(own, "Publish", "Topic=orders/" + sender).setProperty("sender", sender);
            sending.add(CompletableFuture.runAsync(() -> {
                for (int n = 0; n < each; n++) {
                    producer.send(STREAM, String.valueOf(n));
                    own.commit();
                }
            }, work -> new Thread(work).start()));
        }
        sending.forEach(CompletableFuture::join);
        await(true, () -> broker.display("PUBSUB TYPE(STREAM)", "STATUS").contains("RETRYING"));
        broker.kill();
        broker.restart();

        JMSConsumer subscriber = connect(broker).createConsumer(Q);
        List<Integer> next = new ArrayList<>(Collections.nCopies(senders, 0));
        for (int n = 0; n < senders * each; n++) {
            Message order = subscriber.receive(TIMEOUT);
            int sender = order.getIntProperty("sender");
            assertEquals(String.valueOf(next.set(sender, next.get(sender) + 1)), order.getBody(String.class));
        }
        await(0, () -> broker.depth(STREAM.getQueueName()));
        assertEquals(List.of(), drain(subscriber));
    }
}
