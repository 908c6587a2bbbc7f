package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/testrig"
)

// A fakeJob answers the requests of the logs command for one job.
type fakeJob struct {
	job job.Job
	// files has the text of each file, by attempt and name.
	files map[job.AttemptID]map[string]string
}

func (f *fakeJob) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(api.Prefix+"/jobs/j1", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(f.job) })
	mux.HandleFunc(api.Prefix+"/attempts/{id}", func(w http.ResponseWriter, r *http.Request) {
		number, _ := strconv.Atoi(r.PathValue("id"))
		detail := api.AttemptDetail{Attempt: f.job.Attempts[number]}
		for name := range f.files[detail.ID] {
			detail.Files = append(detail.Files, job.StoredFile{Name: name})
		}
		_ = json.NewEncoder(w).Encode(detail)
	})
	mux.HandleFunc(api.Prefix+"/attempts/{id}/files/{name}", func(w http.ResponseWriter, r *http.Request) {
		text := f.files[job.AttemptID(r.PathValue("id"))][r.PathValue("name")]
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		w.Header().Set(api.NextOffsetHeader, strconv.Itoa(len(text)))
		_, _ = w.Write([]byte(text[offset:]))
	})
	return mux
}

func TestFollowingALogGoesOnThroughARetry(t *testing.T) {
	fake := &fakeJob{job: job.Job{ID: 1, Sweep: 1, State: job.Queued}, files: map[job.AttemptID]map[string]string{"0": {}, "1": {}}}
	server := httptest.NewServer(fake.handler())
	defer server.Close()
	client, err := api.NewClient(api.ClientConfig{Server: server.URL})
	testrig.Check(t, err)
	var printed strings.Builder
	cmd := new(cobra.Command)
	cmd.SetErr(&printed)
	follower := tail{session: session{Client: client, cmd: cmd, out: &printed}, follow: true, job: 1}

	start := func(id job.AttemptID, node string) {
		fake.job.Attempts = append(fake.job.Attempts, job.Attempt{ID: id, Job: 1, Node: node, Open: true})
	}
	for i, step := range []struct {
		change func()
		prints string
		done   bool
	}{
		{func() {}, "", false},
		{func() { start("0", "a"); fake.files["0"][journal.RunnerLog] = "no image\n" }, "==> attempt 1 on a\n", false},
		{func() { fake.job.Attempts[0].Open = false }, "no image\n", false}, // no server was started
		{func() { start("1", "b"); fake.files["1"][journal.ServerLog] = "loading\n" }, "==> attempt 2 on b\nloading\n", false},
		{func() { fake.files["1"][journal.ServerLog] += "ready\n"; fake.job.Attempts[1].Open = false }, "ready\n", false},
		{func() { fake.job.State = job.Succeeded }, "", true},
	} {
		printed.Reset()
		step.change()
		done, err := follower.step(t.Context())
		if err != nil || done != step.done || printed.String() != step.prints {
			t.Fatalf("step %d printed %q, done: %t, error: %v; want %q, done: %t", i, &printed, done, err, step.prints, step.done)
		}
	}
}
