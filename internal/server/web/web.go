// Package web is the dashboard. Pages are rendered here and need no network
// beyond the orchestrator; their buttons call the API.
package web

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"

	"gpusweep/internal/access"
	"gpusweep/internal/server/control"
	"gpusweep/internal/server/httpapi"
	"gpusweep/internal/store"
)

//go:embed templates static
var assets embed.FS

type site struct {
	store   *store.Store
	control *control.Controller
}

// Register adds the dashboard to a mux.
func Register(mux *http.ServeMux, st *store.Store, c *control.Controller) {
	s := &site{st, c}
	mux.Handle("GET /static/", http.FileServerFS(assets))
	mux.Handle("GET "+httpapi.SignInPath, page("signin", signInForm))
	mux.HandleFunc("POST "+httpapi.SignInPath, s.signIn)
	mux.Handle("GET /{$}", page("fleet", s.fleet))
	mux.Handle("GET /nodes/{name}", page("node", s.node))
	mux.Handle("GET /crashes", page("crashes", s.crashes))
	mux.Handle("GET /attempts", page("attempts", s.attempts))
	mux.Handle("GET /attempts/{id}", page("attempt", s.attempt))
	mux.Handle("GET /gangs/{id}", page("gang", s.gang))
	mux.Handle("GET /sweeps", page("sweeps", s.sweeps))
	mux.Handle("GET /sweeps/{id}", page("sweep", s.sweep))
	mux.Handle("GET /jobs/{id}", page("job", s.job))
}

func parse(name string) *template.Template {
	files := []string{"templates/layout.html", "templates/parts.html", "templates/charts.html", "templates/" + name + ".html"}
	return template.Must(template.New("layout.html").Funcs(formats).ParseFS(assets, files...))
}

// A frame is what the layout is given.
type frame[View any] struct {
	Caller *access.Token
	View   View
}

// page renders a template with what load returns, or else an error page.
func page[View any](name string, load func(context.Context, *http.Request) (View, error)) http.Handler {
	success, failure := parse(name), parse("error")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'")
		var html bytes.Buffer
		view, err := load(r.Context(), r)
		if err == nil {
			err = success.Execute(&html, frame[View]{access.Caller(r.Context()), view})
		}
		if err != nil {
			status := http.StatusNotFound
			if _, missing := errors.AsType[store.NotFound](err); !missing && r.Context().Err() == nil {
				status = http.StatusInternalServerError
				slog.Error("a page failed", "page", name, "cause", err)
			}
			html.Reset()
			w.WriteHeader(status)
			_ = failure.Execute(&html, frame[string]{access.Caller(r.Context()), err.Error()}) // it only prints the text
		}
		_, _ = html.WriteTo(w) // the reader has gone
	})
}
