// Package growth holds the benchmarks of how a broker's costs grow. Each runs at a size and at ten times it, on Linux:
//
//	go test ./internal/e2e/growth -bench . -benchtime 1x -timeout 0
package growth
