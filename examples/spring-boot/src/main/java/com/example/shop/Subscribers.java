package com.example.shop;

import org.springframework.jms.annotation.JmsListener;
import org.springframework.stereotype.Component;

/** Each of these gets every booked payment, including those published while the shop is down. */
@Component
class Subscribers {
    @JmsListener(destination = "payments/#", subscription = "audit", containerFactory = "auditSubscription")
    void audit(String text) {
        System.out.println("audited " + text);
    }

    @JmsListener(destination = "payments/booked", subscription = "receipts", containerFactory = "sharedSubscriptions",
            concurrency = "2-2")
    void sendReceipt(String text) {
        System.out.println("receipt for " + text);
    }
}
