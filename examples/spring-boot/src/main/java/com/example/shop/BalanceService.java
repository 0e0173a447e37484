package com.example.shop;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.stereotype.Component;

/** Replies with the cents that an account has paid. */
@Component
class BalanceService {
    private final JdbcTemplate database;

    BalanceService(JdbcTemplate database) {
        this.database = database;
    }

    @JmsListener(destination = "SHOP.BALANCES")
    String answer(String account) {
        return database.queryForObject("SELECT COALESCE(SUM(cents), 0) FROM ledger WHERE account = ?", String.class, account);
    }
}
