// Package network has only tests. They run networks of real broker processes, and kill them and cut their links.
package network
