// Package spring builds examples/spring-boot and runs it against a real broker, killing each of them in turn. It also
// holds the code in docs/jms-migration.md to that example's files.
package spring
