<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
                           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <!-- Everything that the workload does not need is off. Flow control stays on, so that nothing is dropped. -->
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="bench" dataDirectory="data"
          persistent="false" useJmx="false" advisorySupport="false" enableStatistics="false">
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry topic=">" enableAudit="false" expireMessagesPeriod="0" memoryLimit="64mb"/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <transportConnectors>
      <transportConnector uri="tcp://127.0.0.1:0?socketBufferSize=1048576&amp;ioBufferSize=65536&amp;wireFormat.tightEncodingEnabled=false"/>
    </transportConnectors>
  </broker>
</beans>
