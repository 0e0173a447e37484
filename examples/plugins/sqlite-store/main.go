// This command is a storage plugin that keeps a broker's data in one SQLite database.
//
//	go build -o plugins/graftmq-storage-sqlite ./examples/plugins/sqlite-store
//
// Point the setting plugins.dir at that folder, and set storage.plugin to sqlite.
package main

import "github.com/graftmq/graftmq/sdk/plugin"

func main() { plugin.ServeStore(newStore) }
