package doctor

import (
	"fmt"

	"github.com/graftmq/graftmq/sdk"
)

// checkRoutes looks at the routes of a plugin that connects out.
func (e *examination) checkRoutes(plugin string, routes []sdk.Route) {
	for _, r := range routes {
		subject := plugin + "/" + r.Name
		route := fmt.Sprintf("Route %s of plugin %s, from %s to %s,", r.Name, plugin, r.From, r.To)
		lasted := roughly(e.Now.Sub(r.Since))
		switch r.State {
		case sdk.RouteRetrying:
			e.report(Finding{
				Severity: Critical, Check: "route-down", Subject: subject,
				Problem: fmt.Sprintf("%s has been down for %s: %s", route, lasted, r.LastError),
				Remedy:  fmt.Sprintf("Check the system at %s, and the plugin's rights there and here. The route keeps trying.", r.Address),
			})
		case sdk.RouteBlocked:
			e.report(Finding{
				Severity: Critical, Check: "route-blocked", Subject: subject,
				Problem: fmt.Sprintf("%s has been blocked for %s: %s", route, lasted, r.LastError),
				Remedy:  "Let the destination take the message, or remove the message. Those behind it wait, so that their order is kept.",
			})
		}
	}
}
