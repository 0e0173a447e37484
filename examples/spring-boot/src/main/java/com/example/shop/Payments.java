package com.example.shop;

import org.springframework.dao.DuplicateKeyException;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.stereotype.Component;
import org.springframework.transaction.support.TransactionTemplate;

/** An idempotent consumer: it books a payment once, however often the message comes. */
@Component
class Payments {
    private final JdbcTemplate database;
    private final TransactionTemplate transaction;
    private final Outbox outbox;

    Payments(JdbcTemplate database, TransactionTemplate transaction, Outbox outbox) {
        this.database = database;
        this.transaction = transaction;
        this.outbox = outbox;
    }

    @JmsListener(destination = "SHOP.PAYMENTS", concurrency = "4-4")
    void book(String text) {
        Order order = Order.parse(text);
        transaction.executeWithoutResult(status -> {
            try {
                database.update("INSERT INTO processed (id) VALUES (?)", order.id());
            } catch (DuplicateKeyException alreadyBooked) {
                status.setRollbackOnly();
                return;
            }
            database.update("INSERT INTO ledger (account, cents) VALUES (?, ?)", order.account(), order.cents());
            outbox.add("booked-" + order.id(), "payments/booked", order.text());
        });
    }
}
