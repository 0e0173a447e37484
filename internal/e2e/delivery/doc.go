// Package delivery tests message groups, back-off, duplicate ids, history, streaming queues, reports and moves on real processes:
// through crashes, across a fail-over, and between brokers.
package delivery
