// Graftmq is the GraftMQ broker and its command line.
package main

import (
	"os"

	"github.com/graftmq/graftmq/internal/cli"
)

func main() { os.Exit(cli.Main()) }
