// Package queue holds a broker's messages, and hands them to consumers. It knows nothing of topics, sessions or rights.
//
// A [Set] has all the queues of one broker (set.go, names.go). A message goes through these files:
//
//   - reservation.go sets room aside for its copies, within MAXDEPTH and the shares of package budget.
//   - backlog.go puts each copy on its queue as an [Entry]. The entries share one [Ref] to the message, which is
//     stored once (ref.go). Package blocks keeps the entries in the store.
//   - paging.go reads stored entries back when consumers are about to need them. Until then they take no memory.
//   - spiller.go moves non-persistent entries to disk when memory is short, in chunks (chunk.go, chunk_file.go).
//     spill_room.go keeps their files within the room that there is.
//   - dispatch.go hands the head of a queue to the next [Consumer], and cursor.go serves those that select or browse.
//     ordering.go has both keep to message groups and to the waits after a failure, as package order decides.
//   - page.go reads entries for the broker's own work, such as moving them.
//   - outbox.go holds a session's deliveries, within the limit in holding.go, and settle.go applies their outcomes.
//   - timers.go releases delayed entries, and drops expired ones.
//
// Unless their comments say otherwise, its methods need the monitor's lock.
package queue
