version: v2
modules:
  - path: sdk/proto
lint:
  use: [STANDARD]
  # Services and their messages have the names that the Go contracts use.
  # Enumerations have their values too, with the default as zero.
  except: [SERVICE_SUFFIX, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE, ENUM_ZERO_VALUE_SUFFIX]
breaking:
  use: [FILE]
