import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import jakarta.jms.Message;
import jakarta.jms.Topic;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.qpid.jms.JmsTopic;

final class PublicationScenarios extends Scenarios {
    private static final Topic PAY = new JmsTopic("pay/in");
    private static final String ANYWHERE = "PROFILE(SYSTEM.BASE.TOPIC) OBJTYPE(TOPIC) AUTHADD(PUB,SUB)";

    public void aCopyHasMqsProperties() throws JMSException {
        Broker broker = broker("DEFINE SUB(VIP) TOPICSTR('pay/#') USERDATA('vip')",
                "DEFINE SUB(BARE) TOPICSTR('pay/#') USERDATA('vip') PSPROP(NONE)");
        broker.addUser("ann", ANYWHERE);
        broker.cli(Broker.PASSWORD, "user", "add", "admin", "--group", "mqm");
        String login = "?jms.password=correct%20horse&jms.username=";
        JMSContext ann = connect(broker.url() + login + "ann&jms.clientID=till", JMSContext.AUTO_ACKNOWLEDGE);
        JMSContext admin = logIn(broker, "admin");
        JMSConsumer selective = admin.createConsumer(PAY, "JMS_GraftMQ_Origin = 'QM1' AND JMSXAppID = 'till'");
        JMSConsumer rest = admin.createConsumer(admin.createTopic("topic://#?sublevel=0"));
        JMSConsumer unadorned = admin.createConsumer(admin.createTopic("topic://pay/in?psprop=none"));
        ann.createProducer().setProperty("amount", 5L).setProperty("MQTopicString", "forged").send(PAY, "m")
                .send(ann.createTopic("stray"), "s");

        Map<String, Object> want = new HashMap<>(Map.of("amount", 5L, "JMSXDeliveryCount", 1));
        assertEquals(want, properties(receive(admin.createSharedDurableConsumer(PAY, "BARE"), "m")));
        want.put("JMSXUserID", "ann");
        assertEquals(want, properties(receive(unadorned, "m")));
        want.putAll(Map.of("MQTopicString", "pay/in", "MQIsRetained", false, "MQPubLevel", 1, "JMSXAppID", "till",
                "JMS_GraftMQ_Origin", "QM1"));
        assertEquals(want, properties(receive(selective, "m")));
        want.put("MQSubUserData", "vip");
        assertEquals(want, properties(receive(admin.createSharedDurableConsumer(PAY, "VIP"), "m")));
        assertEquals(0, receive(rest, "s").getIntProperty("MQPubLevel"));
    }

    public void aForwardedCopyIsDescribedAfresh() throws JMSException {
        JMSContext jms = connect(broker());
        JMSConsumer all = jms.createConsumer(jms.createTopic("#"));
        jms.createProducer().setProperty("amount", 5).send(PAY, "m");
        Message copy = receive(all, "m");
        jms.createProducer().send(Q, copy).send(jms.createTopic("audit"), copy);
        assertEquals(Map.of("amount", 5, "JMSXDeliveryCount", 1), properties(receive(jms.createConsumer(Q), "m")));
        assertEquals("audit", receive(all, "m").getStringProperty("MQTopicString"));
    }

    /** This is the manual's interceptor. */
    private static void passOn(JMSContext jms, Message message) throws JMSException {
        String next = "topic://" + message.getStringProperty("MQTopicString") + "?publevel="
                + (message.getIntProperty("MQPubLevel") - 1);
        jms.createProducer().send(jms.createTopic(next), message);
    }

    public void retainingPassesThroughInterceptors() throws JMSException {
        JMSContext jms = connect(broker());
        JMSConsumer outer = jms.createConsumer(jms.createTopic("topic://pay/#?sublevel=9"));
        JMSConsumer inner = jms.createConsumer(jms.createTopic("topic://pay/#?sublevel=5"));
        JMSConsumer live = jms.createConsumer(PAY);
        jms.createProducer().setProperty("JMS_IBM_Retain", 1).setProperty("_AMQ_DUPL_ID", "p1").send(PAY, "m");
        passOn(jms, receive(outer, "m"));
        Message intercepted = receive(inner, "m");
        assertEquals(List.of(5, 1),
                List.of(intercepted.getIntProperty("MQPubLevel"), intercepted.getIntProperty("JMS_IBM_Retain")));
        assertEquals(List.of(), drain(jms.createConsumer(PAY)));
        passOn(jms, intercepted);

        Message first = receive(live, "m");
        Message later = receive(jms.createConsumer(PAY), "m");
        assertEquals(List.of(false, true),
                List.of(first.getBooleanProperty("MQIsRetained"), later.getBooleanProperty("MQIsRetained")));
        assertFalse(first.propertyExists("JMS_IBM_Retain") || later.propertyExists("JMS_IBM_Retain"));
        assertEquals(PAY, first.getJMSDestination());
    }

    public void retainedPublicationsComeOnRequest() throws JMSException {
        JMSContext jms = connect(broker().url() + "?jms.clientID=till", JMSContext.AUTO_ACKNOWLEDGE);
        Topic request = jms.createTopic("topic://pay/#?reqonly=yes");
        JMSProducer retaining = jms.createProducer().setProperty("JMS_IBM_Retain", 1);
        try (JMSConsumer early = jms.createDurableConsumer(request, "s")) {
            retaining.send(PAY, "old").send(PAY, "new");
            assertEquals(List.of(), drain(early));
        }
        for (int i = 0; i < 2; i++) {
            try (JMSConsumer asking = jms.createDurableConsumer(request, "s")) {
                assertEquals(List.of("new"), drain(asking));
            }
        }
    }

    public void aDeadLetterHasItsReason() throws JMSException {
        JMSContext jms = connect(broker("ALTER QMGR DEADQ(BAD)", "ALTER QLOCAL(Q) MAXDEPTH(0)",
                "DEFINE SUB(S) TOPICSTR('pay/#') DEST(Q)"));
        send(jms, PAY, "m");
        Message letter = receive(jms.createConsumer(jms.createQueue("BAD"), "JMS_GraftMQ_DeadLetterReason = 2053"), "m");
        Map<String, Object> got = properties(letter);
        assertEquals(List.of(2053, "Q", "S", "pay/in"),
                List.of(got.get("JMS_GraftMQ_DeadLetterReason"), got.get("JMS_GraftMQ_DeadLetterQueue"),
            got.get("JMS_GraftMQ_DeadLetterSubscription"), got.get("MQTopicString")));
    }

    public void aConnectionIsRootedByItsUrl() throws JMSException {
        Broker broker = broker("DEFINE TOPIC(SHOP) TOPICSTR('uk/shop')");
        JMSContext shop = connect(broker.url() + "?amqp.vhost=topic-object:SHOP", JMSContext.AUTO_ACKNOWLEDGE);
        JMSContext whole = connect(broker);
        JMSConsumer inside = shop.createConsumer(shop.createTopic("#"));
        JMSConsumer outside = whole.createConsumer(whole.createTopic("uk/#"));
        send(shop, PAY, "rooted");
        send(whole, PAY, "elsewhere");
        send(whole, whole.createTopic("uk/shop/pay/in"), "whole");
        for (String body : List.of("rooted", "whole")) {
            Message near = receive(inside, body);
            Message far = receive(outside, body);
            assertEquals(List.of(PAY, "pay/in"), List.of(near.getJMSDestination(), near.getStringProperty("MQTopicString")));
            assertEquals(List.of(new JmsTopic("uk/shop/pay/in"), "uk/shop/pay/in"),
                    List.of(far.getJMSDestination(), far.getStringProperty("MQTopicString")));
        }
        refused("(2085)", () -> connect(broker.url() + "?amqp.vhost=topic-object:SHOPS", JMSContext.AUTO_ACKNOWLEDGE).start());
    }

    private static String peerPort() throws IOException {
        try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
            return "cluster.listen=127.0.0.1:" + free.getLocalPort();
        }
    }

    public void inAClusterJmsScopesAndGathers() throws Exception {
        Broker one = start("QM1", true, peerPort());
        one.join(one).mqsc("DEFINE TOPIC(PAY) TOPICSTR('pay') CLUSTER(C)", "ALTER QLOCAL(Q) CLUSTER(C)");
        Broker two = start("QM2", true).join(one).mqsc("ALTER QLOCAL(Q) CLUSTER(C)");
        await(List.of("ACTIVE"), () -> two.display("TCLUSTER(PAY)", "CLSTATE"));
        JMSContext here = connect(one);
        JMSContext there = connect(two);
        JMSConsumer near = here.createConsumer(PAY);
        JMSConsumer far = there.createConsumer(PAY);
        await(false, () -> one.display("SUB(*) SUBTYPE(PROXY)", "SUB").isEmpty());

        Topic scoped = here.createTopic("topic://pay/in?pubscope=qmgr");
        send(here, scoped, "local");
        try (JMSConsumer interceptor = here.createConsumer(here.createTopic("topic://pay/#?sublevel=9"))) {
            send(here, scoped, "intercepted");
            passOn(here, receive(interceptor, "intercepted"));
        }
        send(here, PAY, "everywhere");
        receive(near, "local", "intercepted", "everywhere");
        assertEquals("QM1", receive(far, "everywhere").getStringProperty("JMS_GraftMQ_Origin"));

        await(2, () -> one.display("QCLUSTER(Q)", "CLUSQMGR").size());
        send(there, Q, "at the other point");
        try (JMSConsumer local = here.createConsumer(Q)) {
            assertEquals(List.of(), drain(local));
        }
        receive(here.createConsumer(here.createQueue("queue:///Q?gather=yes")), "at the other point");
    }
}
