package com.example.shop;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import org.springframework.jms.JmsException;
import org.springframework.stereotype.Component;

/** Answers each line of standard input. It stands where a real shop has its web controllers. */
@Component
class Console {
    private static final String USAGE = "commands: order ID ACCOUNT CENTS, balance ACCOUNT";

    private final Orders orders;
    private final BalanceClient balances;

    Console(Orders orders, BalanceClient balances) {
        this.orders = orders;
        this.balances = balances;
    }

    void run() throws IOException {
        System.out.println(USAGE);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                System.out.println(answer(line.strip().split("\\s+", 2)));
            } catch (JmsException | IllegalArgumentException e) {
                System.out.println("failed: " + e.getMessage());
            }
        }
    }

    private String answer(String[] command) {
        if (command.length < 2) {
            return USAGE;
        }
        return switch (command[0]) {
            case "order" -> {
                Order order = Order.parse(command[1]);
                orders.place(order);
                yield "placed " + order.id();
            }
            case "balance" -> command[1] + " has paid " + balances.ask(command[1]).orElse("an unknown sum: no reply came");
            default -> USAGE;
        };
    }
}
