//go:build race

package storetest

// Under the race detector a value of the full size takes gigabytes, and stalls its process for seconds.
const largestValue = 17 << 20
