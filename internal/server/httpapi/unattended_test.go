package httpapi_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gpusweep/internal/access"
)

// An exchange is a request, and the status and a part of the body that it should get.
type exchange struct {
	token, route, body string
	status             int
	mention            string
}

func (f *fixture) want(e exchange) string {
	f.t.Helper()
	w := f.call(e.token, e.route, e.body)
	if w.Code != e.status || !strings.Contains(w.Body.String(), e.mention) {
		f.t.Errorf("%s gave %d, want %d with %q:\n%s", e.route, w.Code, e.status, e.mention, w.Body)
	}
	return w.Body.String()
}

func TestOnlyOperatorsSetWebhooksAndNoOneSeesTheirSecretsAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	submitter := f.token("submitter", access.Submitter)
	operator := f.token("operator", access.Operator)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/hidden" {
			panic(http.ErrAbortHandler)
		}
	}))
	defer receiver.Close()
	hook := func(name, url, more string) string { return fmt.Sprintf(`{"name":%q,"url":%q%s}`, name, url, more) }
	good := receiver.URL + "/hidden"
	f.want(exchange{operator, "POST /webhooks", hook("good", good, ""), 200, `"secret":"whsec_`})
	f.want(exchange{operator, "POST /webhooks", hook("bad", good+"/broken", ""), 200, `"threshold":5`})
	for _, e := range []exchange{
		{submitter, "POST /webhooks", hook("mine", good, ""), 403, "needs the role operator"},
		{submitter, "GET /webhooks", "", 403, "needs the role operator"},
		{operator, "POST /webhooks", hook("good", good, ""), 409, "remove it first"},
		{operator, "POST /webhooks", hook("a b", good, ""), 422, "a name has"},
		{operator, "POST /webhooks", hook("x", "hidden", ""), 422, "must look like"},
		{operator, "POST /webhooks", hook("x", good, `,"events":["sweep.done"]`), 422, "sweep.succeeded"},
		{operator, "POST /webhooks/good/test", "", 200, receiver.URL},
		{operator, "POST /webhooks/bad/test", "", 409, "did not reach"},
		{operator, "GET /webhooks", "", 200, `"name":"good"`},
		{operator, "GET /webhooks/good/deliveries", "", 200, `"items":[]`},
		{operator, "DELETE /webhooks/good", "", 200, `"name":"good"`},
		{operator, "GET /webhooks/good/deliveries", "", 404, "there is no webhook good"},
		{operator, "GET /audit", "", 200, "good, to " + receiver.URL},
	} {
		body := f.want(e)
		if strings.Contains(body, "hidden") || strings.Contains(body, "whsec_") {
			t.Errorf("%s shows a secret: %s", e.route, body)
		}
	}
}

func TestAScheduleIsItsOwners(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	owner := f.token("owner", access.Submitter)
	other := f.token("other", access.Submitter)
	operator := f.token("operator", access.Operator)
	nightly := `{"cron":"0 2 * * *","zone":"Asia/Tokyo","request":` + threePoints(t) + `}`
	for _, e := range []exchange{
		{owner, "PUT /schedules/nightly", strings.Replace(nightly, "0 2", "2", 1), 422, "not a cron expression"},
		{owner, "PUT /schedules/nightly", strings.Replace(nightly, "tp: 8", "tp: x", 1), 422, "m:"},
		{owner, "PUT /schedules/nightly", nightly, 200, `"points":3`},
		{owner, "GET /sweeps", "", 200, `"items":[]`},
		{other, "PUT /schedules/nightly", nightly, 409, "someone else"},
		{other, "POST /schedules/nightly/pause", "", 403, "is owner's"},
		{other, "GET /schedules", "", 200, `"owner":"owner","next_at"`},
		{owner, "POST /schedules/nightly/pause", "", 200, `"owner":"owner","created_at"`},
		{owner, "POST /schedules/nightly/resume", "", 200, `"next_at"`},
		{operator, "DELETE /schedules/nightly", "", 200, `"name":"nightly"`},
		{owner, "GET /schedules/nightly", "", 404, "there is no schedule nightly"},
	} {
		f.want(e)
	}
}
