package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"gpusweep/internal/alert"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

func TestAScheduledSweepIsAnnouncedAndJoinsItsHistory(t *testing.T) {
	var latest atomic.Pointer[alert.Notification]
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n alert.Notification
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			t.Error(err)
		}
		latest.Store(&n)
	}))
	t.Cleanup(receiver.Close)
	c := newCluster(t, "--public-url", "https://dashboard.test")
	h := c.addHost("a", "b300")

	add := c.command("webhooks", "add", "ci", "-", "--events", "sweep.succeeded,node.offline")
	add.Stdin = strings.NewReader(receiver.URL + "/hook\r\n")
	execute(t, add).wants(0, "whsec_")
	c.run("webhooks", "test", "ci").wants(0, "the test reached ci")
	awaitNotification := func(text string) {
		testrig.Eventually(t, "a notification of "+text, func() bool {
			n := latest.Load()
			return strings.Contains(n.Text+" "+n.URL, text)
		})
	}

	c.run(append(c.sweep(1, plain), "--cron", "@yearly")...).wants(2, "both --schedule and --cron")
	c.run(append(c.sweep(1, plain), "--schedule", "nightly", "--cron", "@yearly", "--zone", "Asia/Tokyo")...).wants(0,
		"1 point", "00:00 JST")
	pgtest.Exec(t, c.databaseURL(), `UPDATE schedules SET next_at = now()`)
	awaitNotification("Sweep s1 (schedule nightly) succeeded: 1 of 1 job succeeded. https://dashboard.test/sweeps/s1")
	c.run("schedules", "pause", "nightly").wants(0, "paused", "submitted s1")
	c.run("webhooks", "ci").wants(0, "sweep.succeeded")

	// Another duration is an edit to the same point.
	c.run(append(c.sweep(2, plain), "--watch")...).wants(0)
	c.run("results", "--config", "test", "--gpu-hour-price", "b300=4.50").wants(0, "COST/MTOK", "s1", "s2",
		"duration 1 s → 2 s")
	c.run("results", "--config", "tset").wants(0, "No result matches")
	testrig.Eventually(t, "both results to be on the page", func() bool {
		_, page := c.http(http.MethodGet, "/results/1", "")
		return strings.Contains(page, "duration 1 s → 2 s")
	})

	awaitNotification("Sweep s2")
	h.kill()
	pgtest.Exec(t, c.databaseURL(), `
		UPDATE uptime SET since = now() - interval '1 day';
		UPDATE nodes SET last_heartbeat = now() - interval '1 hour'`)
	awaitNotification("The node a is offline.")
}
