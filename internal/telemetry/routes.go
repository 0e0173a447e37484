package telemetry

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/graftmq/graftmq/sdk"
)

func byRoute(name, unit, help string, counter bool, read func(sdk.Route) uint64) measurement {
	return measurement{name, unit, help, counter, func(s *Statistics, report report) {
		for _, p := range s.Plugins {
			for _, r := range p.Routes {
				report(float64(read(r)), attribute.String("plugin", p.Name), attribute.String("route", r.Name))
			}
		}
	}}
}

func routeIn(state sdk.RouteState) func(sdk.Route) uint64 {
	return func(r sdk.Route) uint64 { return uint64(oneIf(r.State == state)) }
}

// routeMeasurements are of the plugins that connect out.
var routeMeasurements = []measurement{
	byRoute("graftmq.route.running", "", "1 while a plugin's route is connected and not blocked.", false, routeIn(sdk.RouteRunning)),
	byRoute("graftmq.route.blocked", "", "1 while its destination does not take the next message.", false, routeIn(sdk.RouteBlocked)),
	byRoute("graftmq.route.carried", "{message}", "Messages that have reached its destination.", true, func(r sdk.Route) uint64 { return r.Carried }),
	byRoute("graftmq.route.rejected", "{message}", "Messages that it has set aside.", true, func(r sdk.Route) uint64 { return r.Rejected }),
	byRoute("graftmq.route.looped", "{message}", "Messages that it has dropped because they had been there already.", true, func(r sdk.Route) uint64 { return r.Looped }),
	byRoute("graftmq.route.failures", "{failure}", "Its attempts to connect or to pass a message on that have failed.", true, func(r sdk.Route) uint64 { return r.Failures }),
}
