package control

import "github.com/graftmq/graftmq/internal/telemetry"

// Trace replies with an empty trace once the watch is in force, and then with traces until the caller hangs up.
const Trace = Call[telemetry.Watch, telemetry.Trace]("trace")
