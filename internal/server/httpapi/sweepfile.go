package httpapi

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/tidwall/gjson"

	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// takingSweepFiles lets an operation's body also be the content of a sweep file, as JSON.
func (s *server) takingSweepFiles(op huma.Operation) huma.Operation {
	op.Description = "The body may also be the content of a sweep file, with its servers and loads, as plain JSON."
	op.Middlewares = append(op.Middlewares, s.wrapSweepFile)
	return op
}

// wrapSweepFile puts a body that is a sweep file into a request, and leaves any other as it is.
func (s *server) wrapSweepFile(ctx huma.Context, next func(huma.Context)) {
	_ = ctx.SetReadDeadline(time.Now().Add(submissionReadTime)) // a connection that takes none has the server's own
	body, err := io.ReadAll(io.LimitReader(ctx.BodyReader(), maxSubmission+1))
	if err != nil {
		_ = huma.WriteErr(s.router, ctx, http.StatusBadRequest, "the body could not be read: "+err.Error())
		return
	}
	has := func(key string) bool { return gjson.GetBytes(body, key).Exists() }
	if (has("servers") || has("loads")) && json.Valid(body) {
		for _, key := range []string{"schedule", "cron", "zone", "dry-run", "watch"} {
			if has(key) {
				_ = huma.WriteErr(s.router, ctx, http.StatusUnprocessableEntity, key+" is a key for orchestrator submit; "+
					"the API has PUT /schedules/NAME and POST /sweeps/preview")
				return
			}
		}
		body, _ = json.Marshal(request.Request{ // texts always marshal
			SweepFile: &request.SweepFile{File: yamlfile.New("the request", body)},
			Key:       gjson.GetBytes(body, "idempotency-key").String(),
		})
	}
	next(withBody{ctx, body})
}

type humaContext = huma.Context // whose own name is that of one of its methods

// withBody is a request with another body.
type withBody struct {
	humaContext
	body []byte
}

func (c withBody) BodyReader() io.Reader { return bytes.NewReader(c.body) }

func (c withBody) Unwrap() huma.Context { return c.humaContext }
