import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Semaphore;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.Topic;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * The clients of the selector workload. Its arguments are the broker's address, the number of selectors, and
 * whether each message has its number as a property. Each line of input is a time in nanoseconds to publish for, and
 * is answered by a line of JSON. Bodies are as in feed.go.
 */
public final class Load {
    private static final int BODY_BYTES = 1024;
    private static final int LAST_MARK = 8;
    private static final int STAMP_AT = 9;
    private static final int STAMP_EVERY = 17;

    private final Session sending;
    private final MessageProducer producer;
    private final String kind;
    private final Semaphore lastArrived = new Semaphore(0);
    private final ByteBuffer arrival = ByteBuffer.allocate(BODY_BYTES);
    private final List<Long> latencies = new ArrayList<>();
    private long sent;
    private long received;

    public static void main(String[] arguments) throws Exception {
        Load load = new Load(arguments[0], Integer.parseInt(arguments[1]));
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        for (String order = orders.readLine(); order != null; order = orders.readLine()) {
            load.run(Long.parseLong(order), Boolean.parseBoolean(arguments[2]));
        }
        System.exit(0);
    }

    private Load(String address, int selectors) throws JMSException {
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory("tcp://" + address
                + "?socketBufferSize=1048576&ioBufferSize=65536&tcpNoDelay=false&wireFormat.tcpNoDelayEnabled=false"
                + "&wireFormat.tightEncodingEnabled=false");
        factory.setUseAsyncSend(true);
        factory.setCopyMessageOnSend(false);
        factory.setAlwaysSessionAsync(false);
        factory.setDispatchAsync(false);
        factory.setOptimizeAcknowledge(true);
        factory.setCheckForDuplicates(false);
        factory.setWatchTopicAdvisories(false);
        factory.setExceptionListener(failure -> fail(failure.toString()));

        Connection subscriber = factory.createConnection();
        Session receiving = subscriber.createSession(false, Session.DUPS_OK_ACKNOWLEDGE);
        Topic topic = receiving.createTopic("bench");
        kind = "k" + selectors / 2;
        for (int n = 0; n < selectors; n++) {
            String wanted = "k" + n;
            receiving.createConsumer(topic, "kind = '" + wanted + "'").setMessageListener(wanted.equals(kind)
                    ? this::check
                    : message -> fail("the subscription to " + wanted + " got a message"));
        }
        subscriber.start();

        sending = factory.createConnection().createSession(false, Session.AUTO_ACKNOWLEDGE);
        producer = sending.createProducer(topic);
        producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        producer.setDisableMessageTimestamp(true);
    }

    private void run(long nanoseconds, boolean distinct) throws JMSException, InterruptedException {
        ByteBuffer body = ByteBuffer.allocate(BODY_BYTES);
        new Random().nextBytes(body.array());
        long first = sent;
        long end = System.nanoTime() + nanoseconds;
        for (boolean last = false; !last; sent++) {
            long now = System.nanoTime();
            last = now - end >= 0;
            body.putLong(0, sent).put(LAST_MARK, (byte) (last ? 1 : 0)).putLong(STAMP_AT, sent % STAMP_EVERY == 0 ? now : 0);
            BytesMessage message = sending.createBytesMessage();
            message.writeBytes(body.array());
            message.setStringProperty("kind", kind);
            if (distinct) {
                message.setLongProperty("n", sent);
            }
            producer.send(message);
        }
        lastArrived.acquire();
        System.out.println("{\"published\":" + (sent - first) + ",\"latencies\":" + latencies + "}");
        latencies.clear();
    }

    private void check(Message message) {
        try {
            BytesMessage bytes = (BytesMessage) message;
            if (bytes.getBodyLength() != BODY_BYTES || bytes.readBytes(arrival.array()) != BODY_BYTES) {
                fail("message " + received + " has " + bytes.getBodyLength() + " bytes");
            }
        } catch (JMSException failure) {
            fail(failure.toString());
        }
        if (arrival.getLong(0) != received) {
            fail("message " + arrival.getLong(0) + " came when " + received + " was due");
        }
        received++;
        if (arrival.getLong(STAMP_AT) != 0) {
            latencies.add(System.nanoTime() - arrival.getLong(STAMP_AT));
        }
        if (arrival.get(LAST_MARK) == 1) {
            lastArrived.release();
        }
    }

    private static void fail(String why) {
        System.err.println(why);
        System.exit(1);
    }
}
