package api

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// IsLoopback reports whether a host, with or without a port, is this machine and no other.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// Guard keeps web pages from using a listener on loopback, which a browser can
// reach too: it refuses cross-site writes, and names that were rebound to this machine.
func Guard(next http.Handler) http.Handler {
	crossSite := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if !IsLoopback(r.Host) {
			WriteProblem(w, http.StatusForbidden, "this server answers only to localhost and loopback addresses, not to "+r.Host)
		} else if err := crossSite.Check(r); err != nil {
			WriteProblem(w, http.StatusForbidden, err.Error())
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// WriteProblem sends an RFC 9457 problem.
func WriteProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail)) // the client has gone
}
