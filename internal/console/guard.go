package console

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// contentPolicy lets a page load only the console's own files, and make no markup or script out of a string.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Hosts are the names by which the listener may be reached, beside localhost and any address. Under a name of its own
// that it had pointed at the broker, another site would count as the console itself.
type Hosts []string

// Guard keeps other sites from next.
func (h Hosts) Guard(next http.Handler) http.Handler {
	return guard(next, func(r *http.Request) bool { return h.allow(hostOf(r)) })
}

// GuardScrape is like Guard, and also admits what a scraper has and another site has not: a name that the public DNS
// cannot answer for, or a login, while checksLogins says that next would refuse a wrong one.
func (h Hosts) GuardScrape(next http.Handler, checksLogins func() bool) http.Handler {
	return guard(next, func(r *http.Request) bool {
		host := hostOf(r)
		user, password := LoginOf(r)
		dot := strings.LastIndexByte(host, '.')
		return h.allow(host) || user+password != "" && checksLogins() || dot < 0 || slices.Contains([]string{"svc", "local", "internal"}, host[dot+1:])
	})
}

// LoginOf returns a scraper's Basic login, or its bearer token as a password.
func LoginOf(r *http.Request) (user, password string) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return "", strings.TrimSpace(token)
	}
	user, password, _ = r.BasicAuth()
	return user, password
}

// GuardProbe is like Guard under any name, for a route that tells nothing but that the broker is there.
func GuardProbe(next http.Handler) http.Handler {
	return guard(next, func(*http.Request) bool { return true })
}

func guard(next http.Handler, knownHost func(*http.Request) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch {
		case !knownHost(r):
			http.Error(w, fmt.Sprintf("this broker does not answer to the name %.300q; add it to the setting console.allowed_hosts", hostOf(r)), http.StatusForbidden)
		case fromAnotherSite(r):
			http.Error(w, "this broker takes no requests from other sites' pages", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (h Hosts) allow(host string) bool {
	_, notAddress := netip.ParseAddr(host)
	return notAddress == nil || host == "localhost" || slices.ContainsFunc(h, func(allowed string) bool { return nameOf(allowed) == host })
}

func hostOf(r *http.Request) string { return nameOf(r.Host) }

// nameOf drops a port, and spells each name one way.
func nameOf(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// fromAnotherSite lets a link be followed. Unlike [http.CrossOriginProtection], it refuses any other GET.
func fromAnotherSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "": // Browsers send it only to localhost and over TLS.
		origin := r.Header.Get("Origin")
		return origin != "" && !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
	}
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
}
