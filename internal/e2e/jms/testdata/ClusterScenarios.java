import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.Queue;
import jakarta.jms.TransactionRolledBackRuntimeException;
import java.util.List;
import java.util.Set;
import org.apache.qpid.jms.JmsQueue;

/** Transacted sessions on FRONT, a member with no point of the cluster queue ORDERS. */
final class ClusterScenarios extends Scenarios {
    private static final Queue ORDERS = new JmsQueue("ORDERS");

    private Broker front() {
        Broker front = start("FRONT", true);
        return front.join(front);
    }

    /** Starts a member whose point has these orders, and waits until FRONT knows of it. */
    private Broker point(String name, Broker front, String... orders) throws Exception {
        Broker point = start(name, true).join(front).mqsc("DEFINE QLOCAL(ORDERS) CLUSTER(C)");
        try (JMSContext jms = connect(point)) {
            send(jms, ORDERS, orders);
        }
        await(true, () -> front.display("QCLUSTER(ORDERS)", "CLUSQMGR").contains(name));
        return point;
    }

    public void commitAndRollbackAwayFromThePoint() throws Exception {
        Broker front = front();
        Broker east = point("EAST", front, "a", "b");
        JMSContext jms = connect(front.url(), JMSContext.SESSION_TRANSACTED);
        JMSConsumer orders = jms.createConsumer(ORDERS);
        receive(orders, "a");
        send(jms, Q, "dropped");
        jms.rollback();
        assertEquals(2, deliveryCount(receive(orders, "a")));
        send(jms, Q, "kept");
        jms.commit();
        assertEquals(1, east.depth("ORDERS"));

        front.mqsc("ALTER QLOCAL(Q) MAXDEPTH(1)");
        receive(orders, "b");
        send(jms, Q, "one too many");
        assertThrows(TransactionRolledBackRuntimeException.class, jms::commit);
        receive(orders, "b");
        jms.commit();
        assertEquals(0, east.depth("ORDERS"));
        assertEquals(List.of("kept"), drain(connect(front).createConsumer(Q)));
    }

    public void aGatheringTransactionRollsBackIfAPointIsLost() throws Exception {
        Broker front = front();
        Broker east = point("EAST", front, "a");
        Broker west = point("WEST", front, "b");
        JMSContext jms = connect(front.url(), JMSContext.SESSION_TRANSACTED);
        JMSConsumer orders = jms.createConsumer(jms.createQueue("queue:///ORDERS?gather=yes"));
        receiveBoth(orders);
        send(jms, Q, "dropped");
        west.kill();
        assertThrows(TransactionRolledBackRuntimeException.class, jms::commit);
        assertEquals(1, east.depth("ORDERS"));

        west.restart();
        receiveBoth(orders);
        send(jms, Q, "kept");
        jms.commit();
        assertEquals(0, east.depth("ORDERS") + west.depth("ORDERS"));
        assertEquals(List.of("kept"), drain(connect(front).createConsumer(Q)));
    }

    private static void receiveBoth(JMSConsumer orders) {
        assertEquals(Set.of("a", "b"),
                Set.of(orders.receiveBody(String.class, TIMEOUT), orders.receiveBody(String.class, TIMEOUT)));
    }
}
