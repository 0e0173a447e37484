import jakarta.jms.Destination;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSRuntimeException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.stream.IntStream;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.junit.Assert;
import org.junit.function.ThrowingRunnable;

/** What scenarios have in common. Each runs on an instance of its own, and its connections are closed after it. */
abstract class Scenarios extends Assert {
    /** Bounds every wait, in milliseconds. A scenario that passes never waits so long. */
    static final long TIMEOUT = 60_000;
    static final Queue Q = new JmsQueue("Q");

    private final List<JMSContext> contexts = new ArrayList<>();
    private Host host;

    final void begin(Host given) {
        host = given;
    }

    final void end() {
        for (JMSContext context : contexts) {
            try {
                context.close();
            } catch (JMSRuntimeException expected) {
                // The scenario may have cut its connection.
            }
        }
    }

    /** Starts QM1 with the queue Q and its backout queue BAD, and runs more commands on it. */
    final Broker broker(String... commands) {
        return start("QM1", false).mqsc(commands);
    }

    final Broker start(String name, boolean process, String... settings) {
        return new Broker(host, name, process, settings).mqsc("DEFINE QLOCAL(BAD)", "DEFINE QLOCAL(Q) BOTHRESH(3) BOQNAME(BAD)");
    }

    final JMSContext connect(Broker broker) {
        return connect(broker.url(), JMSContext.AUTO_ACKNOWLEDGE);
    }

    final JMSContext connect(String url, int mode) {
        JMSContext context = new JmsConnectionFactory(url).createContext(mode);
        contexts.add(context);
        return context;
    }

    final JMSContext logIn(Broker broker, String user) {
        JMSContext context = new JmsConnectionFactory(user, Broker.PASSWORD, broker.url()).createContext();
        contexts.add(context);
        return context;
    }

    static void send(JMSContext jms, Destination to, String... bodies) {
        for (String body : bodies) {
            jms.createProducer().send(to, body);
        }
    }

    /** Puts messages on Q whose bodies count from 0. */
    final void fill(Broker broker, int count) {
        try (JMSContext jms = connect(broker.url(), JMSContext.SESSION_TRANSACTED)) {
            send(jms, Q, IntStream.range(0, count).mapToObj(String::valueOf).toArray(String[]::new));
            jms.commit();
        }
    }

    /** Expects these messages next, and returns the last. */
    static Message receive(JMSConsumer consumer, String... bodies) throws JMSException {
        Message message = null;
        for (String body : bodies) {
            message = consumer.receive(TIMEOUT);
            assertNotNull("no message " + body, message);
            assertEquals(body, message.getBody(String.class));
        }
        return message;
    }

    /** Returns the bodies of all that the broker has for a consumer now. */
    static List<String> drain(JMSConsumer consumer) throws JMSException {
        List<String> bodies = new ArrayList<>();
        for (Message message = consumer.receiveNoWait(); message != null; message = consumer.receiveNoWait()) {
            bodies.add(message.getBody(String.class));
        }
        return bodies;
    }

    static Map<String, Object> properties(Message message) throws JMSException {
        Map<String, Object> all = new TreeMap<>();
        for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements();) {
            String name = (String) names.nextElement();
            all.put(name, message.getObjectProperty(name));
        }
        return all;
    }

    static int deliveryCount(Message message) throws JMSException {
        return message.getIntProperty("JMSXDeliveryCount");
    }

    /** Expects a failure whose text has that in it, such as a reason code. */
    static void refused(String text, ThrowingRunnable action) {
        String told = assertThrows(JMSRuntimeException.class, action).getMessage();
        assertTrue(told, told.contains(text));
    }

    static <T> void await(T wanted, Callable<T> actual) throws Exception {
        long deadline = System.currentTimeMillis() + TIMEOUT;
        for (T got = actual.call(); !wanted.equals(got); got = actual.call()) {
            assertTrue("waited for " + wanted + ", and last saw " + got, System.currentTimeMillis() < deadline);
            Thread.sleep(10);
        }
    }
}
