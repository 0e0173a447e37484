package com.example.shop;

import jakarta.jms.ExceptionListener;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.jms.DefaultJmsListenerContainerFactoryConfigurer;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Primary;
import org.springframework.jms.config.DefaultJmsListenerContainerFactory;
import org.springframework.jms.connection.CachingConnectionFactory;

/** The only class that names Qpid JMS. Spring Boot adds a JmsTemplate, and a container factory for queues. */
@Configuration
class JmsConfiguration {
    @Bean
    CachingConnectionFactory connectionFactory(@Value("${broker.url}") String url,
            @Value("${broker.user}") String user, @Value("${broker.password}") String password) {
        var factory = new CachingConnectionFactory(new JmsConnectionFactory(user, password, url));
        factory.setSessionCacheSize(10);
        factory.setCacheConsumers(false);
        return factory;
    }

    // Without this, the containers report their failures to the caching factory, which then closes its connection.
    @Bean
    @Primary
    ExceptionListener listenerFailures() {
        return failure -> LoggerFactory.getLogger(JmsConfiguration.class).warn("A listener failed: {}", failure.getMessage());
    }

    @Bean
    DefaultJmsListenerContainerFactory auditSubscription(
            DefaultJmsListenerContainerFactoryConfigurer configurer, CachingConnectionFactory connections) {
        var factory = new DefaultJmsListenerContainerFactory();
        configurer.configure(factory, connections.getTargetConnectionFactory());
        factory.setSubscriptionDurable(true);
        factory.setClientId("shop-audit");
        return factory;
    }

    @Bean
    DefaultJmsListenerContainerFactory sharedSubscriptions(
            DefaultJmsListenerContainerFactoryConfigurer configurer, CachingConnectionFactory connections) {
        var factory = new DefaultJmsListenerContainerFactory();
        configurer.configure(factory, connections.getTargetConnectionFactory());
        factory.setSubscriptionDurable(true);
        factory.setSubscriptionShared(true);
        return factory;
    }
}
