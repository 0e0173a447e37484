package com.example.shop;

import java.io.IOException;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.scheduling.annotation.EnableScheduling;

/** A shop that takes orders and books their payments. It runs until its input ends. */
@SpringBootApplication
@EnableScheduling
public class Shop {
    public static void main(String[] args) throws IOException {
        try (ConfigurableApplicationContext context = SpringApplication.run(Shop.class, args)) {
            context.getBean(Console.class).run();
        }
    }
}
