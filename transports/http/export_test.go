package rest

import (
	"maps"
	"slices"
)

// Operations lists the routes as "METHOD PATH".
func Operations() []string {
	var operations []string
	for _, r := range routes {
		operations = append(operations, r.method+" "+r.path)
	}
	return operations
}

// RouteOf returns the path of the routes that a request's path leads to, or "".
func RouteOf(path string) string {
	if found, _ := findRoutes(path); found != nil {
		return found[0].path
	}
	return ""
}

// RequestHeaders lists the headers that describe a message to send.
func RequestHeaders() []string {
	return append(slices.Collect(maps.Keys(requestHeaders)), traceHeaders...)
}
