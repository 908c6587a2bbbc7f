package control

import (
	"context"
	"sync"
	"testing"
	"time"

	"gpusweep/internal/access"
	"gpusweep/internal/alert"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func TestNextRun(t *testing.T) {
	const pacific = "America/Los_Angeles"
	for _, test := range []struct{ name, cron, zone, after, want string }{
		{"tonight", "0 2 * * *", "UTC", "2026-01-05T10:00:00Z", "2026-01-06T02:00:00Z"},
		{"not the time itself", "0 2 * * *", "UTC", "2026-01-05T02:00:00Z", "2026-01-06T02:00:00Z"},
		{"in a zone", "@daily", pacific, "2026-01-05T10:00:00Z", "2026-01-06T08:00:00Z"},
		{"a time that the clocks skip", "30 2 * * *", pacific, "2026-03-07T12:00:00Z", "2026-03-08T10:30:00Z"},
		{"a time that the clocks repeat", "30 1 * * *", pacific, "2026-11-01T08:30:02Z", "2026-11-02T09:30:00Z"},
		{"a skipped time, from after the jump", "30 2 * * *", pacific, "2026-03-08T10:10:00Z", "2026-03-08T10:30:00Z"},
		{"a skipped midnight", "0 0 6 9 *", "America/Santiago", "2026-09-01T00:00:00Z", "2026-09-06T04:00:00Z"},
		{"just after one", "30 0 24 4 *", "Africa/Cairo", "2026-04-01T00:00:00Z", "2026-04-23T22:30:00Z"},
		{"after half an hour's jump", "0 12 4 10 *", "Australia/Lord_Howe", "2026-10-01T00:00:00Z", "2026-10-04T01:00:00Z"},
		{"either day field", "0 0 20 * fri", "UTC", "2026-01-05T10:00:00Z", "2026-01-09T00:00:00Z"},
		{"Sunday as 7", "0 0 * * 7", "UTC", "2026-01-05T10:00:00Z", "2026-01-11T00:00:00Z"},
	} {
		after, err := time.Parse(time.RFC3339, test.after)
		testrig.Check(t, err)
		next, err := nextRun(test.cron, test.zone, after)
		testrig.Check(t, err)
		if got := next.UTC().Format(time.RFC3339); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
	for _, test := range []struct{ cron, zone, mention string }{
		{"0 2 * *", "UTC", "not a cron expression"},
		{"0 25 * * *", "UTC", "not a cron expression"},
		{"0 0 30 2 *", "UTC", "no date"},
		{"@every 1s", "UTC", "five fields"},
		{"TZ=Asia/Tokyo 0 2 * * *", "UTC", "by itself"},
		{"0 2 * * *", "Mars/Olympus", "not a time zone"},
		{"0 2 * * *", "Local", "not a time zone"},
	} {
		_, err := nextRun(test.cron, test.zone, time.Now())
		testrig.WantError(t, err, test.mention)
	}
}

func TestADailyScheduleRunsOnceEachDayOfTheYear(t *testing.T) {
	zones := []string{"America/Los_Angeles", "America/Santiago", "America/Havana", "Africa/Cairo", "Australia/Lord_Howe"}
	for _, zone := range zones {
		for _, clock := range []string{"0 0", "30 0", "45 1", "15 2", "0 12", "30 23"} {
			at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
			for run := range 366 {
				next, err := nextRun(clock+" * * *", zone, at)
				testrig.Check(t, err)
				if gap := next.Sub(at); run > 0 && (gap < 23*time.Hour || gap > 25*time.Hour) {
					t.Fatalf("%q in %s runs at %v, and next at %v", clock, zone, at, next)
				}
				at = next
			}
		}
	}
}

func (f *fixture) setNightly(ctx context.Context) {
	f.t.Helper()
	_, err := f.SetSchedule(ctx, "nightly",
		api.ScheduleRequest{Cron: "0 2 * * *", Request: requestFor(request.Options{}, "vllm", 1)})
	testrig.Check(f.t, err)
}

// runOverdue runs the schedule as if it had been due since some days ago.
func (f *fixture) runOverdue(days string) *job.Schedule {
	f.t.Helper()
	f.sql(`UPDATE schedules SET next_at = now() - interval '` + days + ` days' WHERE next_at IS NOT NULL`)
	var orchestrators sync.WaitGroup
	for range 3 {
		orchestrators.Go(func() {
			if err := f.runSchedules(f.t.Context()); err != nil {
				f.t.Error(err)
			}
		})
	}
	orchestrators.Wait()
	schedule, err := f.store.Schedule(f.t.Context(), "nightly")
	testrig.Check(f.t, err)
	return schedule
}

func (f *fixture) wantSweeps(n int) {
	f.t.Helper()
	sweeps, err := f.store.Sweeps(f.t.Context(), store.Page{})
	testrig.Check(f.t, err)
	if len(sweeps) != n {
		f.t.Fatalf("there are %d sweeps, want %d", len(sweeps), n)
	}
}

func TestAScheduleRunsOnceAfterDowntimeAndWaitsForItsLastRun(t *testing.T) {
	f := newFixture(t, "a")
	inbox := f.listen("hook", api.WebhookRequest{Events: []alert.NotificationType{alert.ScheduleSkipped}})
	f.setNightly(t.Context())

	schedule := f.runOverdue("9")
	f.wantSweeps(1)
	// The orchestrators that lost the race may have used up ids, so the sweep need not be s1.
	first, err := f.store.Job(t.Context(), 1)
	testrig.Check(t, err)
	if schedule.LastSweep != first.Sweep || !schedule.NextAt.After(time.Now().Add(-time.Minute)) {
		t.Errorf("the schedule is %+v, want %s and a time to come", schedule, first.Sweep)
	}

	testrig.WantText(t, f.runOverdue("8").LastOutcome, first.Sweep.String()+", is still queued")
	f.wantSweeps(1)
	f.deliver()
	inbox.want(alert.ScheduleSkipped)

	f.finish(f.start(), passed(1))
	_, err = f.PauseSchedule(t.Context(), schedule)
	testrig.Check(t, err)
	f.setNightly(t.Context()) // replacing it does not resume it
	paused := f.runOverdue("7")
	f.wantSweeps(1)

	_, err = f.ResumeSchedule(t.Context(), paused)
	testrig.Check(t, err)
	testrig.WantText(t, f.runOverdue("6").LastOutcome, "submitted s")
	f.wantSweeps(2)
	f.wantJob(1, job.Succeeded)
}

func TestAScheduleThatCannotSubmitSaysWhy(t *testing.T) {
	f := newFixture(t)
	inbox := f.listen("hook", api.WebhookRequest{})
	f.setNightly(t.Context())
	f.Recipes = func() ([]yamlfile.File, error) { return nil, nil }
	testrig.WantText(t, f.runOverdue("2").LastOutcome, "was refused")

	f.sql(`UPDATE schedules SET owner = 'ci', needs_token = true`)
	_, err := f.Issue(t.Context(), access.Grant{Name: "ci", Role: access.Viewer})
	testrig.Check(t, err)
	testrig.WantText(t, f.runOverdue("1").LastOutcome, "ci, no longer has a token")
	f.wantSweeps(0)
	f.deliver()
	inbox.want(alert.ScheduleFailed, alert.ScheduleFailed)
}
