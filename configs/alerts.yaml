# Prometheus alert rules for GraftMQ. They expect a scrape job named "graftmq" on the console's /metrics.
groups:
  - name: graftmq
    rules:
      - alert: GraftMQDown
        expr: up{job="graftmq"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not serving"

      - alert: GraftMQStoreFull
        expr: graftmq_store_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses persistent messages: consume or clear some, or add space"

      - alert: GraftMQPluginDown
        expr: graftmq_plugin_down == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} plugin {{ $labels.plugin }} is not running: see graftmq plugin list"

      - alert: GraftMQPluginRestarting
        expr: increase(graftmq_plugin_restarts_total[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} plugin {{ $labels.plugin }} keeps being restarted"

      - alert: GraftMQQueueFilling
        expr: graftmq_queue_depth / (graftmq_queue_max_depth > 0) > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} is at {{ $value | humanizePercentage }} of its MAXDEPTH"

      - alert: GraftMQMessagesWaiting
        expr: graftmq_queue_oldest_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited {{ $value | humanizeDuration }} on {{ $labels.queue }} {{ $labels.subscription }}"

      - alert: GraftMQDeadLetters
        expr: increase(graftmq_messages_dead_lettered_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages are being dead-lettered with reason {{ $labels.reason }}: see graftmq dlq list"

      - alert: GraftMQCopiesSkipped
        expr: increase(graftmq_messages_skipped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Subscribers are losing copies with reason {{ $labels.reason }}: the log names them"

      - alert: GraftMQSendsRefused
        expr: increase(graftmq_messages_refused_total{reason=~"2053|2192|2502|2551"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Publishers are being refused with reason {{ $labels.reason }}"

      - alert: GraftMQSlowDisk
        expr: histogram_quantile(0.99, rate(graftmq_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in a hundred takes over {{ $value | humanizeDuration }}"

      - alert: GraftMQChannelRetrying
        expr: graftmq_channel_retrying == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Channel {{ $labels.channel }} gets nowhere with {{ $labels.peer }}: graftmq doctor has the cause"

      - alert: GraftMQChannelStuck
        expr: graftmq_channel_backlog > 0 and increase(graftmq_channel_messages_total[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize }} messages wait for {{ $labels.peer }}, and channel {{ $labels.channel }} moves none"

      - alert: GraftMQChannelFlapping
        expr: increase(graftmq_channel_failures_total[15m]) > 5 and changes(graftmq_channel_running[15m]) > 4
        labels: {severity: warning}
        annotations:
          summary: "Channel {{ $labels.channel }} keeps losing its connection with {{ $labels.peer }}"

      - alert: GraftMQChannelFallingBehind
        expr: graftmq_channel_backlog > 1000 and deriv(graftmq_channel_backlog[10m]) > 0 and graftmq_channel_running == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Messages for {{ $labels.peer }} come faster than channel {{ $labels.channel }} moves them"
