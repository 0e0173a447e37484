<?xml version="1.0" encoding="UTF-8"?>
<!-- Both programs log to stderr, which leaves stdout to their answers. -->
<configuration>
  <appender name="stderr" class="ch.qos.logback.core.ConsoleAppender">
    <target>System.err</target>
    <encoder>
      <pattern>%date %level %logger{0}: %message%n%rootException{1}</pattern>
    </encoder>
  </appender>
  <root level="warn">
    <appender-ref ref="stderr"/>
  </root>
</configuration>
