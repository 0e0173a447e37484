package com.example.shop;

import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import org.springframework.jdbc.core.DataClassRowMapper;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;

/** Publishes a message if, and only if, the database transaction that added it commits. */
@Component
class Outbox {
    record Row(long position, String duplicateId, String topic, String body) { }

    private final JdbcTemplate database;
    private final JmsTemplate jms;

    Outbox(JdbcTemplate database, JmsTemplate jms) {
        this.database = database;
        this.jms = jms;
    }

    void add(String duplicateId, String topic, String body) {
        database.update("INSERT INTO outbox (duplicate_id, topic, body) VALUES (?, ?, ?)", duplicateId, topic, body);
    }

    @Scheduled(fixedDelay = 100)
    void relay() {
        String oldest = "SELECT * FROM outbox ORDER BY position LIMIT 1000";
        for (Row row : database.query(oldest, new DataClassRowMapper<>(Row.class))) {
            jms.execute(session -> {
                Message message = session.createTextMessage(row.body());
                message.setStringProperty("_AMQ_DUPL_ID", row.duplicateId());
                try (MessageProducer producer = session.createProducer(session.createTopic(row.topic()))) {
                    producer.send(message);
                }
                return null;
            });
            database.update("DELETE FROM outbox WHERE position = ?", row.position());
        }
    }
}
