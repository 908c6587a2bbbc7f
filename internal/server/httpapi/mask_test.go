package httpapi_test

import (
	"net/http"
	"testing"

	"gpusweep/internal/access"
	"gpusweep/internal/server/httpapi"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

func TestAStoredCredentialIsMaskedInResponses(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	token := f.token("owner", access.Submitter)
	if response := f.call(token, "POST /sweeps", threePoints(t)); response.Code != http.StatusCreated {
		t.Fatal(response.Body)
	}
	pgtest.Exec(t, f.url, `
		UPDATE jobs SET variant = '[{"name": "env.HF_TOKEN", "value": "made<up>1234"}]';
		INSERT INTO submitted_credentials VALUES ('HF_TOKEN', 'made<up>1234')`)
	restarted, err := store.Open(t.Context(), f.url)
	testrig.Check(t, err)
	defer restarted.Close()
	f.handler = httpapi.Guard(f.handler, restarted, true)

	testrig.WantText(t, f.call(token, "GET /jobs/j1", "").Body.String(), `"value":"************`, `"attempts":`)
}
