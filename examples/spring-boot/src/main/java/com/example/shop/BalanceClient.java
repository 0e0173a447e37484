package com.example.shop;

import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.util.Optional;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.support.JmsUtils;
import org.springframework.stereotype.Component;

/** Asks BalanceService, through a template of its own, since only requests should expire. */
@Component
class BalanceClient {
    private static final long TIMEOUT_MILLIS = 10_000;

    private final JmsTemplate requests;

    BalanceClient(ConnectionFactory connections) {
        requests = new JmsTemplate(connections);
        requests.setReceiveTimeout(TIMEOUT_MILLIS);
        requests.setExplicitQosEnabled(true);
        requests.setTimeToLive(TIMEOUT_MILLIS);
        requests.setDeliveryPersistent(false);
    }

    Optional<String> ask(String account) {
        Message reply = requests.sendAndReceive("SHOP.BALANCES", session -> session.createTextMessage(account));
        try {
            return reply == null ? Optional.empty() : Optional.of(reply.getBody(String.class));
        } catch (JMSException e) {
            throw JmsUtils.convertJmsAccessException(e);
        }
    }
}
