package doctor

import (
	"fmt"

	"github.com/graftmq/graftmq/plugins"
)

// manyRestarts is more than an administrator's own restarts or a stray kill explain.
const manyRestarts = 3

func (e *examination) checkPlugins() {
	for _, p := range e.Plugins {
		name := fmt.Sprintf("%s/%s", p.Kind, p.Name)
		e.checkRoutes(name, p.Routes)
		switch {
		case isDown(p):
			e.report(Finding{
				Severity: Critical, Check: "plugin-down", Subject: name,
				Problem: fmt.Sprintf("Plugin %s is needed, and is %s: %s", name, p.State, p.LastError),
				Remedy:  "Check its executable in plugins.dir, and its settings. The broker's log has what it wrote.",
			})
		case p.Restarts >= manyRestarts && p.LastError != "":
			e.report(Finding{
				Severity: Warning, Check: "plugin-restarts", Subject: name,
				Problem: fmt.Sprintf("Plugin %s has been restarted %d times. It last failed with: %s", name, p.Restarts, p.LastError),
				Remedy:  "Look in the broker's log for what it wrote, and in the system's for a lack of memory.",
			})
		}
	}
}

func isDown(p plugins.Status) bool {
	return p.State == plugins.Restarting || p.State == plugins.Missing
}

func (e *examination) checkLimits() {
	status := e.Broker.Status()
	check := func(what string, used, limit int) {
		if nearly(used, limit) {
			e.report(Finding{
				Severity: Warning, Check: "near-limit", Subject: "limits." + what,
				Problem: fmt.Sprintf("The broker has %d of the %d %s that it allows.", used, limit, what),
				Remedy:  fmt.Sprintf("Look for a client that leaks them, or raise the setting limits.%s.", what),
			})
		}
	}
	check("connections", status.Connections, e.Settings.MaxConnections)
	check("subscriptions", status.Subscriptions, e.Settings.MaxSubscriptions)
}
