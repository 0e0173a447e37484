package repository

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
)

// A port is where etcd's peers connect. It is served here and not by etcd, which would let in any certificate of the
// authority, and would keep callers waiting while it starts.
type port struct {
	url    url.URL
	server *http.Server
	// etcd is nil while none runs.
	etcd atomic.Pointer[http.Handler]
}

// openPort listens. It serves only the callers that isPeer accepts, whose name is empty without TLS.
func openPort(o Options, isPeer func(broker string) bool) (*port, error) {
	var security *tls.Config
	if o.PeerTLS.CA != "" {
		files, err := o.PeerTLS.Follow(o.Log)
		if err != nil {
			return nil, err
		}
		security = files.Server()
	}
	listener, err := transport.NewTimeoutListener(o.Listen, "http", nil, rafthttp.ConnReadTimeout, rafthttp.ConnWriteTimeout)
	if err != nil {
		return nil, fmt.Errorf("%w; give etcd another port with cluster.listen", err)
	}
	host, _, _ := net.SplitHostPort(o.Listen)
	bound := net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	p := &port{url: url.URL{Scheme: "http", Host: cmp.Or(o.Advertise, bound)}}
	if security != nil {
		p.url.Scheme, listener = "https", tls.NewListener(listener, security)
	}

	p.server = &http.Server{
		ReadTimeout: 5 * time.Minute, // for a snapshot
		ErrorLog:    slog.NewLogLogger(o.Log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var caller string
			if r.TLS != nil {
				caller = r.TLS.PeerCertificates[0].Subject.CommonName
			}
			switch etcd := p.etcd.Load(); {
			case !isPeer(caller):
				// To etcd, 403 would say that the caller has lost its seat for good.
				http.Error(w, "the caller is no full repository", http.StatusUnauthorized)
			case etcd == nil:
				http.Error(w, "etcd is not running", http.StatusServiceUnavailable)
			default:
				(*etcd).ServeHTTP(w, r)
			}
		}),
	}
	go func() { _ = p.server.Serve(listener) }() // It ends when the server closes.
	return p, nil
}
