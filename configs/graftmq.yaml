# The broker's settings at their defaults. Use a copy with: graftmq serve --config FILE
# GRAFTMQ_* variables and flags override it; "graftmq config --config FILE" shows the outcome.
# Addresses are commented out, since --port-offset moves only those that are not set.
# A plugin's own settings go under storage.NAME, selectors.NAME, transports.NAME or auth.NAME: see docs/settings.md.

# The broker's name. A data folder keeps the name that it was first used with.
# Takes: 1 to 48 of A-Z a-z 0-9 . _ / %
name: QM1

# Where messages and definitions are kept.
# Takes: folder
data: graftmq-data

# MQSC scripts to run at every start, before those named by --mqsc.
# Takes: list of files
mqsc: ""

# Added to every default port, so that several brokers can share a machine.
# Takes: 0 to 65535
port_offset: 0

# How long a stopping broker waits for its store to take the last commit.
# Takes: a time such as 90s or 2h, at least 1s
shutdown_timeout: 10s

limits:
  # The memory of the broker and its plugins together. Messages beyond it are kept on disk.
  # Takes: a size such as 512MiB or 2GB, at least 1.0 MiB
  memory: 256MiB
  # The most disk that non-persistent messages may take, in the data folder. They never take more than a quarter of what is free.
  # Takes: a size such as 512MiB or 2GB, at least 0 B
  spill: 16GiB
  # The most sessions at once, over all protocols.
  # Takes: 1 to 100000000
  connections: 10000
  # The most subscriptions at once, durable or not.
  # Takes: 1 to 1000000000
  subscriptions: 1000000
  # How long duplicate ids and publishers' sequence numbers are remembered, which makes a retry safe.
  # Takes: a time such as 90s or 2h, at least 1s
  duplicate_window: 1h

log:
  # The least severe records to log.
  # Takes: debug, info, warn or error
  level: info
  # The form of the log, which goes to standard error.
  # Takes: text or json
  format: text

telemetry:
  # Whether spans show the start of a message's body. Export and sampling are set by the OTEL_* variables.
  # Takes: true or false
  trace_bodies: false
  # Whether spans show the values of a message's properties.
  # Takes: true or false
  trace_properties: false
  # How often statistics are published on $SYS/MQ/STATISTICS, while anyone subscribes.
  # Takes: a time such as 90s or 2h, at least 100ms
  statistics_interval: 10s

plugins:
  # Whether built-in plugins run as child processes or inside the broker.
  # Takes: process or linked
  mode: process
  # Where executables named graftmq-KIND-NAME are found. KIND is selector, storage, transport or auth.
  # Takes: folder
  dir: ""

storage:
  # The store: wal, raft or postgres (which allow standbys), memory (which loses everything when it stops), or one in plugins.dir. A data folder that has been used gives the default.
  # Takes: name
  plugin: wal
  postgres:
    # The database of the postgres store, as postgres://USER:PASSWORD@HOST:PORT/DATABASE.
    # Takes: URL
    url: ""
  encryption:
    # A key from graftmq store key new, which encrypts the store, spill files and backups. A store that is not yet encrypted with it is converted at the start.
    # Takes: file
    key_file: ""
    # The key that the store or a backup had before, for moving it to the new one.
    # Takes: file
    previous_key_file: ""

selectors:
  # The engine for a selector without a prefix: 0 by its text, 1 always standard, 2 always extended.
  # Takes: 0 to 2
  extended_precedence: 0

auth:
  # Whether every client must log in, even before the first user is added, and even the command line of the broker's own account.
  # Takes: true or false
  required: false
  # Whether a client with no login may do everything, even though the broker has users or other machines can reach a listener.
  # Takes: true or false
  insecure_allow_anonymous: false
  # The auth plugins to ask, in order, about a client that is none of the broker's own users: oidc, ldap, or one in plugins.dir. With any, every client must log in.
  # Takes: list of names
  plugins: ""
  # The outside groups whose members are in mqm, and may do everything.
  # Takes: list of PLUGIN:GROUP
  admin_groups: ""
  # How long an auth plugin may take over a login. After that the client is turned away.
  # Takes: a time such as 90s or 2h, at least 100ms
  timeout: 5s
  oidc:
    # The OpenID Connect issuer whose tokens the oidc plugin accepts.
    # Takes: URL
    issuer: ""
    # The audiences, of which a token must name one.
    # Takes: list of names
    audience: ""

network:
  tls:
    # A PEM file with the authorities of other brokers' certificates. It turns on mutual TLS between brokers, which they need off loopback.
    # Takes: file
    ca: ""
    # A PEM file with the certificate chain to show other brokers, whose CN is the broker's name. If empty, that of transports.grpc.
    # Takes: file
    cert: ""
    # A PEM file with that certificate's private key.
    # Takes: file
    key: ""
    # A file with those authorities' revocation lists, in PEM or DER. A broker whose certificate is on one is cut off.
    # Takes: file
    crl: ""

console:
  # Whether to serve the web console, /metrics, /healthz and /readyz.
  # Takes: true or false
  enabled: true
  # Where to serve them.
  # Takes: HOST:PORT, the port up to 65535
  #listen: 127.0.0.1:9090
  # The host names by which browsers may reach the console, beside localhost and any IP address.
  # Takes: list of names
  allowed_hosts: ""
  tls:
    # A PEM file with the console's certificate chain, which turns TLS on for all its routes.
    # Takes: file
    cert: ""
    # A PEM file with that certificate's private key.
    # Takes: file
    key: ""
  oidc:
    # Whether the console offers to sign in through auth.oidc.issuer, if there is one.
    # Takes: true or false
    enabled: true
    # The console's client id at that issuer, which must be one of auth.oidc.audience. If empty, the first of those.
    # Takes: name
    client_id: ""
    # That client's secret, unless it is a public client.
    # Takes: text
    client_secret: ""
    # The scopes that the console asks for. Some issuers name groups only for a scope such as groups.
    # Takes: list of names
    scopes: openid,profile

transports:
  grpc:
    # Whether to serve the native protocol, which the command line and the Go client speak.
    # Takes: true or false
    enabled: true
    # Where to accept native clients.
    # Takes: HOST:PORT, the port up to 65535
    #listen: 127.0.0.1:1414
    tls:
      # A PEM file with the broker's certificate chain, which turns TLS on.
      # Takes: file
      cert: ""
      # A PEM file with that certificate's private key.
      # Takes: file
      key: ""
      # A PEM file of authorities. If set, every client must show a certificate from one of them.
      # Takes: file
      client_ca: ""
      # A file with those authorities' revocation lists, in PEM or DER. A client whose certificate is on one is cut off.
      # Takes: file
      crl: ""
  amqp:
    # Whether to start the amqp transport.
    # Takes: true or false
    enabled: true
    # Where it accepts clients.
    # Takes: HOST:PORT, the port up to 65535
    #listen: 127.0.0.1:5672
  http:
    # Whether to start the http transport.
    # Takes: true or false
    enabled: true
    # Where it accepts clients.
    # Takes: HOST:PORT, the port up to 65535
    #listen: 127.0.0.1:9080
  mqtt:
    # Whether to start the mqtt transport.
    # Takes: true or false
    enabled: true
    # Where it accepts clients.
    # Takes: HOST:PORT, the port up to 65535
    #listen: 127.0.0.1:1883
  stomp:
    # Whether to start the stomp transport.
    # Takes: true or false
    enabled: true
    # Where it accepts clients.
    # Takes: HOST:PORT, the port up to 65535
    #listen: 127.0.0.1:61613

# What the broker tells its clusters of itself, for clients to choose by. The label host is the machine's name unless it is given.
# Takes: list of KEY=VALUE
labels: ""

cluster:
  # Where a full repository's embedded etcd accepts the others. No other broker listens there.
  # Takes: HOST:PORT, the port up to 65535
  #listen: 127.0.0.1:12414
  # The address that they dial, if it is not cluster.listen.
  # Takes: HOST:PORT, the port up to 65535
  advertise: ""
  etcd:
    # An external etcd, for a full repository to use instead of the embedded one.
    # Takes: list of URLs
    endpoints: ""
    # How the broker's keys start there.
    # Takes: text
    prefix: /graftmq/
    # The user to log in there as.
    # Takes: name
    user: ""
    # That user's password.
    # Takes: text
    password: ""
    tls:
      # A PEM file with the authorities of its certificate, for https endpoints. If empty, the system's.
      # Takes: file
      ca: ""
      # A PEM file with a certificate chain to show it.
      # Takes: file
      cert: ""
      # A PEM file with that certificate's private key.
      # Takes: file
      key: ""
