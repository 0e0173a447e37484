package doctor

import "fmt"

// littleSpace is what a busy broker writes in well under a minute.
const littleSpace = 1 << 30

func (e *examination) checkStore() {
	name, plugin := e.Core.Name(), e.Settings.StoragePlugin
	if e.Core.Status().StoreFull {
		e.report(Finding{
			Severity: Critical, Check: "store-full", Subject: plugin,
			Problem: "The store is full, so persistent messages are refused.",
			Remedy:  "Add space, or consume or clear the deepest queues.",
			Command: "DISPLAY QLOCAL(*) WHERE(CURDEPTH GT 0)",
		})
	}
	switch plugin {
	case "memory":
		e.report(Finding{
			Severity: Warning, Check: "volatile-store", Subject: plugin,
			Problem: "The store is in memory: persistent messages, definitions and users are lost when the broker stops.",
			Remedy:  "Keep the definitions with `graftmq dump`, and start the broker with storage.plugin=wal or postgres.",
		})
	case "wal":
		e.checkDisk()
		e.report(Finding{
			Severity: Note, Check: "no-standby", Subject: name,
			Problem: fmt.Sprintf("%s has no standby: while this machine is down, nobody can reach its messages.", name),
			Remedy:  "Take backups with `graftmq store backup`. For fail-over, move to PostgreSQL with `graftmq store migrate` and start a second instance.",
		})
	}
}

func (e *examination) checkDisk() {
	folder := e.Settings.DataDir
	if free, err := freeSpace(folder); err != nil {
		e.report(Finding{
			Severity: Critical, Check: "disk", Subject: folder,
			Problem: fmt.Sprintf("The data folder %s cannot be examined: %v", folder, err),
			Remedy:  "Put it back before the broker stops, or it will start again with nothing.",
		})
	} else if free < littleSpace {
		e.report(Finding{
			Severity: Warning, Check: "disk", Subject: folder,
			Problem: fmt.Sprintf("The disk that holds %s has %d MiB left.", folder, free>>20),
			Remedy:  "Add space. Once it is full, persistent messages are refused.",
		})
	}
}
