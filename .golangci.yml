version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - usetesting
  settings:
    misspell:
      mode: restricted
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    # The layers of docs/architecture.md. Tests may reach across them. internal/retry and internal/wake are plumbing that
    # grants no privilege, so only the contracts and the code that people copy out must do without them.
    depguard:
      rules:
        contracts:
          list-mode: strict
          files: ["${base-path}/sdk/*.go", "!$test"]
          allow: [$gostd]
        sdk:
          list-mode: lax
          files: ["${base-path}/sdk/**", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk
            - github.com/graftmq/graftmq/internal/disk$
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/wake$
          deny: [{pkg: github.com/graftmq/graftmq, desc: only the SDK is within reach here}]
        examples:
          list-mode: lax
          files: ["${base-path}/examples/**", "${base-path}/bench/**", "!$test"]
          allow: [github.com/graftmq/graftmq/sdk, github.com/graftmq/graftmq/examples, github.com/graftmq/graftmq/bench]
          deny: [{pkg: github.com/graftmq/graftmq, desc: only the SDK is within reach here}]
        core:
          list-mode: strict
          files: ["${base-path}/core/**", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
            - github.com/tidwall/btree$
            - cmp
            - context
            - errors
            - iter
            - regexp
            - slices
            - strings
            - sync
            - time
            - unicode
        foundations:
          list-mode: lax
          files: ["${base-path}/internal/monitor/*.go", "${base-path}/internal/wake/*.go", "${base-path}/internal/retry/*.go", "${base-path}/internal/row/*.go", "${base-path}/internal/validate/*.go", "${base-path}/internal/tracing/*.go", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
          deny: [{pkg: github.com/graftmq/graftmq, desc: these know only the contracts}]
        format:
          list-mode: lax
          files: ["${base-path}/internal/format/*.go", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
            - github.com/graftmq/graftmq/core$
            - github.com/graftmq/graftmq/internal/row$
          deny: [{pkg: github.com/graftmq/graftmq, desc: the format knows nothing that runs}]
        journal:
          list-mode: lax
          files: ["${base-path}/internal/journal/*.go", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
            - github.com/graftmq/graftmq/internal/format$
            - github.com/graftmq/graftmq/internal/monitor$
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/tracing$
            - github.com/graftmq/graftmq/internal/wake$
          deny: [{pkg: github.com/graftmq/graftmq, desc: the journal knows nothing of what it commits}]
        queue:
          list-mode: lax
          files: ["${base-path}/internal/queue/**", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
            - github.com/graftmq/graftmq/internal/format$
            - github.com/graftmq/graftmq/internal/journal$
            - github.com/graftmq/graftmq/internal/monitor$
            - github.com/graftmq/graftmq/internal/queue/blocks$
            - github.com/graftmq/graftmq/internal/queue/budget$
            - github.com/graftmq/graftmq/internal/queue/order$
            - github.com/graftmq/graftmq/internal/queue/ordered$
            - github.com/graftmq/graftmq/internal/queue/presented$
            - github.com/graftmq/graftmq/internal/queue/spans$
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/row$
            - github.com/graftmq/graftmq/internal/spill$
            - github.com/graftmq/graftmq/internal/tracing$
            - github.com/graftmq/graftmq/internal/validate$
            - github.com/graftmq/graftmq/internal/wake$
          deny: [{pkg: github.com/graftmq/graftmq, desc: queues know nothing of topics or sessions}]
        parts:
          list-mode: lax
          files: ["${base-path}/internal/clients/*.go", "${base-path}/internal/dedup/*.go", "${base-path}/internal/history/*.go", "${base-path}/internal/measure/*.go", "${base-path}/internal/notice/*.go", "${base-path}/internal/records/*.go", "${base-path}/internal/report/*.go", "${base-path}/internal/retained/*.go", "${base-path}/internal/rights/*.go", "${base-path}/internal/subscriptions/*.go", "${base-path}/internal/temporary/*.go", "${base-path}/internal/topics/*.go", "${base-path}/internal/transfer/*.go", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
            - github.com/graftmq/graftmq/core$
            - github.com/graftmq/graftmq/internal/format$
            - github.com/graftmq/graftmq/internal/journal$
            - github.com/graftmq/graftmq/internal/monitor$
            - github.com/graftmq/graftmq/internal/notice$
            - github.com/graftmq/graftmq/internal/queue$
            - github.com/graftmq/graftmq/internal/retained$
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/rights$
            - github.com/graftmq/graftmq/internal/row$
            - github.com/graftmq/graftmq/internal/temporary$
            - github.com/graftmq/graftmq/internal/tracing$
            - github.com/graftmq/graftmq/internal/validate$
          deny: [{pkg: github.com/graftmq/graftmq, desc: a part of the broker does not know the broker}]
        broker:
          list-mode: lax
          files: ["${base-path}/internal/broker/*.go", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
            - github.com/graftmq/graftmq/core$
            - github.com/graftmq/graftmq/internal/clients$
            - github.com/graftmq/graftmq/internal/dedup$
            - github.com/graftmq/graftmq/internal/format$
            - github.com/graftmq/graftmq/internal/history$
            - github.com/graftmq/graftmq/internal/journal$
            - github.com/graftmq/graftmq/internal/measure$
            - github.com/graftmq/graftmq/internal/messageid$
            - github.com/graftmq/graftmq/internal/monitor$
            - github.com/graftmq/graftmq/internal/notice$
            - github.com/graftmq/graftmq/internal/queue$
            - github.com/graftmq/graftmq/internal/records$
            - github.com/graftmq/graftmq/internal/report$
            - github.com/graftmq/graftmq/internal/retained$
            - github.com/graftmq/graftmq/internal/rights$
            - github.com/graftmq/graftmq/internal/spill$
            - github.com/graftmq/graftmq/internal/status$
            - github.com/graftmq/graftmq/internal/subscriptions$
            - github.com/graftmq/graftmq/internal/temporary$
            - github.com/graftmq/graftmq/internal/topics$
            - github.com/graftmq/graftmq/internal/tracing$
            - github.com/graftmq/graftmq/internal/transfer$
            - github.com/graftmq/graftmq/internal/validate$
          deny: [{pkg: github.com/graftmq/graftmq, desc: the broker knows only its parts}]
        channel:
          list-mode: lax
          files: ["${base-path}/internal/network/channel/*.go", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
            - github.com/graftmq/graftmq/internal/format$
            - github.com/graftmq/graftmq/internal/row$
          deny: [{pkg: github.com/graftmq/graftmq, desc: the channel protocol has no I/O}]
        routing:
          list-mode: lax
          files: ["${base-path}/internal/network/routing/*.go", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk$
            - github.com/graftmq/graftmq/core$
            - github.com/graftmq/graftmq/internal/broker$
            - github.com/graftmq/graftmq/internal/format$
            - github.com/graftmq/graftmq/internal/journal$
            - github.com/graftmq/graftmq/internal/monitor$
            - github.com/graftmq/graftmq/internal/network/channel$
            - github.com/graftmq/graftmq/internal/queue$
            - github.com/graftmq/graftmq/internal/retained$
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/rights$
            - github.com/graftmq/graftmq/internal/tracing$
            - github.com/graftmq/graftmq/internal/validate$
            - github.com/graftmq/graftmq/internal/wake$
          deny: [{pkg: github.com/graftmq/graftmq, desc: the routing table opens no connection}]
        network:
          list-mode: lax
          files: ["${base-path}/internal/network/**", "!**/stack/*", "!**/networktest/*", "!$test"]
          deny:
            - {pkg: github.com/graftmq/graftmq/internal/admin, desc: it is above the network}
            - {pkg: github.com/graftmq/graftmq/internal/cli, desc: it is above the network}
            - {pkg: github.com/graftmq/graftmq/internal/console, desc: it is above the network}
            - {pkg: github.com/graftmq/graftmq/internal/server, desc: it is above the network}
        plugins:
          list-mode: lax
          files: ["${base-path}/plugins/**", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk
            - github.com/graftmq/graftmq/plugins
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/wake$
          deny: [{pkg: github.com/graftmq/graftmq, desc: the plugin host knows only the SDK}]
        selectors:
          list-mode: lax
          files: ["${base-path}/selectors/**", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk
            - github.com/graftmq/graftmq/selectors
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/wake$
          deny: [{pkg: github.com/graftmq/graftmq, desc: a built-in plugin has no privilege that a stranger's lacks}]
        storage:
          list-mode: lax
          files: ["${base-path}/storage/**", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk
            - github.com/graftmq/graftmq/storage
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/wake$
          deny: [{pkg: github.com/graftmq/graftmq, desc: a built-in plugin has no privilege that a stranger's lacks}]
        transports:
          list-mode: lax
          files: ["${base-path}/transports/**", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk
            - github.com/graftmq/graftmq/transports
            - github.com/graftmq/graftmq/internal/retry$
            - github.com/graftmq/graftmq/internal/wake$
          deny: [{pkg: github.com/graftmq/graftmq, desc: a built-in plugin has no privilege that a stranger's lacks}]
        auth:
          list-mode: lax
          files: ["${base-path}/auth/**", "!$test"]
          allow:
            - github.com/graftmq/graftmq/sdk
            - github.com/graftmq/graftmq/auth
          deny: [{pkg: github.com/graftmq/graftmq, desc: a built-in plugin has no privilege that a stranger's lacks}]
        cmd:
          list-mode: lax
          files: ["${base-path}/cmd/**", "!$test"]
          allow: [github.com/graftmq/graftmq/internal]
          deny: [{pkg: github.com/graftmq/graftmq, desc: main only calls the command line}]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

run:
  allow-parallel-runners: true
