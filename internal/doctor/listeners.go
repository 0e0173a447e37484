package doctor

import (
	"fmt"
	"time"

	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

// A Listener is a socket that clients connect to.
type Listener struct {
	Name, Address string
	// Section has its settings.
	Section  string
	Loopback bool
}

// renewWithin is for a certificate that lasts months. A shorter one has until the last fifth of its life.
const renewWithin = 21 * 24 * time.Hour

func (e *examination) checkListeners() {
	examined := map[tlsfiles.Files]bool{}
	for _, l := range e.Listeners {
		files := tlsfiles.Files{Cert: e.Settings.Entry(l.Section + ".tls.cert").Value, Key: e.Settings.Entry(l.Section + ".tls.key").Value}
		if !l.Loopback && e.Settings.Auth.AllowAnonymous {
			e.report(Finding{
				Severity: Critical, Check: "open-listener", Subject: l.Name,
				Problem: fmt.Sprintf("Whoever reaches the %s listener on %s may do everything, with no login.", l.Name, l.Address),
				Remedy:  "Add users with `graftmq user add`, then start the broker without auth.insecure_allow_anonymous.",
			})
		}
		switch {
		case files.Cert == "" && !l.Loopback:
			e.report(Finding{
				Severity: Warning, Check: "no-tls", Subject: l.Name,
				Problem: fmt.Sprintf("The %s listener on %s has no TLS, so passwords and messages cross the network as they are.", l.Name, l.Address),
				Remedy:  fmt.Sprintf("Set %s.tls.cert and %[1]s.tls.key, or %[1]s.enabled=false if nothing uses it.", l.Section),
			})
		case files.Cert != "" && !examined[files]:
			examined[files] = true
			e.checkCertificate(files)
		}
	}
	if files := (tlsfiles.Files{Cert: e.Settings.NetworkTLS.Cert, Key: e.Settings.NetworkTLS.Key}); files.Cert != "" && !examined[files] {
		e.checkCertificate(files)
	}
}

func (e *examination) checkCertificate(files tlsfiles.Files) {
	f := Finding{Severity: Warning, Check: "certificate", Subject: files.Cert, Remedy: "Replace the files. The broker takes them without a restart."}
	loaded, err := files.Load()
	if err != nil {
		f.Problem = fmt.Sprintf("The broker still shows an earlier certificate, and would not start again: %v", err)
		e.report(f)
		return
	}
	leaf := loaded.Certificates[0].Leaf
	switch left := leaf.NotAfter.Sub(e.Now); {
	case left < 0:
		f.Severity, f.Problem = Critical, fmt.Sprintf("Certificate %s expired %s ago.", files.Cert, roughly(-left))
	case left < min(renewWithin, leaf.NotAfter.Sub(leaf.NotBefore)/5):
		f.Problem = fmt.Sprintf("Certificate %s expires in %s.", files.Cert, roughly(left))
	default:
		return
	}
	e.report(f)
}
