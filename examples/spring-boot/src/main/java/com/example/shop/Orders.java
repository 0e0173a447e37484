package com.example.shop;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.stereotype.Component;

/** Places orders, and hands each to both the cashier and the warehouse, or to neither. */
@Component
class Orders {
    private final JmsTemplate jms;

    Orders(JmsTemplate jms) {
        this.jms = jms;
    }

    void place(Order order) {
        jms.convertAndSend("SHOP.ORDERS", order.text(), message -> {
            message.setStringProperty("_AMQ_DUPL_ID", "order-" + order.id());
            return message;
        });
    }

    @JmsListener(destination = "SHOP.ORDERS")
    void accept(String text, Session session) throws JMSException {
        Message message = session.createTextMessage(text);
        message.setStringProperty("JMSXGroupID", Order.parse(text).account());
        try (MessageProducer producer = session.createProducer(null)) {
            producer.send(session.createQueue("SHOP.PAYMENTS"), message);
            producer.send(session.createQueue("SHOP.PICKING"), message);
        }
    }
}
