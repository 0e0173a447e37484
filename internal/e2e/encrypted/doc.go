// Package encrypted tests encryption at rest with real brokers, on each kind of store.
package encrypted
