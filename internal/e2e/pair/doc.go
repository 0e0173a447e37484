// Package pair tests an active and a standby instance of one broker, as real processes on a real PostgreSQL.
package pair
