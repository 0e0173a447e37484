version: v2
modules:
  - path: sdk/proto
lint:
  use: [STANDARD]
  # Services and their messages have the names that the Go contracts use.
  except: [SERVICE_SUFFIX, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE]
breaking:
  use: [FILE]
