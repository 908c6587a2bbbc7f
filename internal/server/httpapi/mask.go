package httpapi

import (
	"net/http"

	"gpusweep/internal/credential"
)

// masked keeps some secrets out of every response, be it JSON, CSV, a page or a log. Masking keeps a body's length.
func masked(next http.Handler, secrets credential.Secrets) http.Handler {
	if secrets.Empty() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Accept-Encoding") // a compressed body could not be masked
		body := &credential.Writer{Secrets: secrets, To: w}
		next.ServeHTTP(maskedResponse{w, body}, r)
		_ = body.Close() // it fails only if the client has gone
	})
}

type maskedResponse struct {
	http.ResponseWriter
	body *credential.Writer
}

func (m maskedResponse) Write(p []byte) (int, error) { return m.body.Write(p) }

// Unwrap lets handlers set the connection's deadlines.
func (m maskedResponse) Unwrap() http.ResponseWriter { return m.ResponseWriter }
