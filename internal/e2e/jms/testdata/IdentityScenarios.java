import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Topic;
import java.util.List;

final class IdentityScenarios extends Scenarios {
    public void theUserIsWhoLoggedIn() throws JMSException {
        Broker broker = broker();
        broker.addUser("shop", "PROFILE(Q) OBJTYPE(QUEUE) AUTHADD(PUT,GET)");
        JMSContext jms = logIn(broker, "shop");
        send(jms, Q, "m");
        assertEquals("shop", receive(jms.createConsumer(Q), "m").getStringProperty("JMSXUserID"));
    }

    /** A broker with no users takes any login for none, and this client writes its own into each message. */
    public void aClaimedUserIsDropped() throws JMSException {
        String claim = "?jms.username=treasury&jms.password=any&jms.populateJMSXUserID=true";
        JMSContext jms = connect(broker().url() + claim, JMSContext.AUTO_ACKNOWLEDGE);
        send(jms, Q, "m");
        assertNull(receive(jms.createConsumer(Q), "m").getStringProperty("JMSXUserID"));
    }

    public void onlyTheBrokerSetsItsProperties() throws JMSException {
        JMSContext jms = connect(broker("DEFINE SUB(S) TOPICSTR('news') DEST(Q) USERDATA('real')"));
        Topic news = jms.createTopic("news");
        JMSConsumer plain = jms.createConsumer(news);
        jms.createProducer().setProperty("MQIsRetained", true).setProperty("MQSubUserData", "forged").setProperty("own", 1)
            .send(news, "m");
        Message got = receive(plain, "m");
        assertEquals(List.of(false, false, true),
            List.of(got.getBooleanProperty("MQIsRetained"), got.propertyExists("MQSubUserData"), got.propertyExists("own")));
        assertEquals("real", receive(jms.createConsumer(Q), "m").getStringProperty("MQSubUserData"));
    }
}
