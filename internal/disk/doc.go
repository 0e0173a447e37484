// Package disk measures file systems, and encrypts temporary files.
package disk
