package server

import (
	"fmt"
	"net/http"
	"time"
)

// newConsole serves the routes that an orchestrator probes. /healthz answers from the moment the process listens,
// and /readyz only while clients can connect.
func (s *Server) newConsole() *http.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if _, err := s.serving(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	routes.HandleFunc("GET /metrics", s.serveMetrics)
	return &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
}
