package com.example.shop;

import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSContext;
import jakarta.jms.Queue;
import jakarta.jms.TransactionRolledBackRuntimeException;
import java.util.Arrays;
import java.util.List;
import javax.naming.InitialContext;
import javax.naming.NamingException;

/** Plain JMS, with no Spring: places all the orders in its arguments, or none. Its settings are in jndi.properties. */
public final class OrderBatch {
    private static final int ATTEMPTS = 5;

    private OrderBatch() { }

    public static void main(String[] args) throws NamingException {
        List<Order> orders = Arrays.stream(args).map(Order::parse).toList();
        place(orders, System.getenv("BROKER_PASSWORD"));
        System.out.println("placed " + orders.size() + " orders");
    }

    private static void place(List<Order> orders, String password) throws NamingException {
        ConnectionFactory factory = InitialContext.doLookup("jms/broker");
        Queue queue = InitialContext.doLookup("jms/orders");
        for (int attempt = 1; ; attempt++) {
            try (JMSContext jms = factory.createContext("shop", password, JMSContext.SESSION_TRANSACTED)) {
                for (Order order : orders) {
                    jms.createProducer().setProperty("_AMQ_DUPL_ID", "order-" + order.id()).send(queue, order.text());
                }
                jms.commit();
                return;
            } catch (TransactionRolledBackRuntimeException e) {
                if (attempt == ATTEMPTS) {
                    throw e;
                }
                System.out.println("trying again: " + e.getMessage());
            }
        }
    }
}
