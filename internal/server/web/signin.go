package web

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"gpusweep/internal/access"
	"gpusweep/internal/server/httpapi"
)

const (
	maxForm   = 4 << 10
	signInFor = 30 * 24 * time.Hour
)

type signInView struct {
	Next    string
	Refused bool
}

func signInForm(_ context.Context, r *http.Request) (signInView, error) {
	return signInView{r.FormValue("next"), r.FormValue("refused") != ""}, nil
}

// signIn puts a token in a cookie that scripts cannot read. Without a token, it signs out.
func (s *site) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	secret, next := strings.TrimSpace(r.PostFormValue("token")), r.PostFormValue("next")
	// Lax, so that a link from a colleague opens. The guard refuses cross-site writes.
	cookie := &http.Cookie{Name: httpapi.Cookie, Path: "/", HttpOnly: true, Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https", SameSite: http.SameSiteLaxMode}
	switch token, err := s.store.Authenticate(r.Context(), secret); {
	case secret == "":
		cookie.MaxAge, next = -1, httpapi.SignInPath
	case err != nil || !token.Role.Includes(access.Viewer):
		cookie.MaxAge, next = -1, httpapi.SignInPath+"?refused=1&next="+url.QueryEscape(next)
	default:
		cookie.Value, cookie.MaxAge = secret, int(signInFor.Seconds())
	}
	if !ownPath.MatchString(next) {
		next = "/"
	}
	http.SetCookie(w, cookie)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

// ownPath matches no URL that a browser would take to another site.
var ownPath = regexp.MustCompile(`^/\w[^\\\s]*$`)
