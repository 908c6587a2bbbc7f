// Package notify words notifications, and delivers them to webhooks.
// Requests are signed as the Standard Webhooks specification says.
package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"gpusweep/internal/alert"
	"gpusweep/internal/analysis"
	"gpusweep/internal/fleet"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

const (
	// maxRegressions is how many points a notification carries as data, and maxNamedRegressions how many its
	// text names.
	maxRegressions      = 100
	maxNamedRegressions = 5
)

// A Writer words notifications.
type Writer struct {
	// PublicURL is where people reach the dashboard. Without it, notifications have no link.
	PublicURL string
}

func (w Writer) link(path string) string {
	if w.PublicURL == "" {
		return ""
	}
	return strings.TrimSuffix(w.PublicURL, "/") + path
}

// Wants reports whether a webhook subscribes to a type of notification.
func Wants(webhook alert.Webhook, kind alert.NotificationType) bool {
	return len(webhook.Events) == 0 || slices.Contains(webhook.Events, kind)
}

// OfEvent reports what happened to a node or a pool. It returns false for an event that no one is told of.
func (w Writer) OfEvent(e fleet.Event) (alert.Notification, bool) {
	kind := alert.NotificationType(string(e.Kind) + "." + e.State)
	if !slices.Contains(alert.NotificationTypes, kind) {
		return alert.Notification{}, false
	}
	page := "/?pool=" + url.QueryEscape(e.Pool)
	if e.Kind == health.OfNode {
		page = "/nodes/" + url.PathEscape(e.Subject)
	}
	headline := fmt.Sprintf("The %s %s is %s.", e.Kind, e.Subject, e.State)
	if kind == alert.PoolIncident {
		headline = fmt.Sprintf("The pool %s has an incident.", e.Subject)
	}
	return alert.Notification{
		Type: kind, Timestamp: e.At, Text: headline + "\n" + e.Evidence, URL: w.link(page),
		Data: alert.NotificationData{Event: &e},
	}, true
}

// OfSweep reports that a sweep has ended.
func (w Writer) OfSweep(sweep *job.Sweep) alert.Notification {
	var kind alert.NotificationType
	var outcome string
	switch sweep.State {
	case job.Failed:
		kind = alert.SweepFailed
		outcome = "failed"
	case job.Cancelled:
		kind = alert.SweepCancelled
		outcome = "was cancelled"
	default:
		kind = alert.SweepSucceeded
		outcome = "succeeded"
	}
	jobs := sweep.Jobs
	counts := fmt.Sprintf("%d of %s succeeded", jobs.Succeeded, english.Plural(jobs.Total, "job", ""))
	if jobs.Failed > 0 {
		counts += fmt.Sprintf(", %d failed", jobs.Failed)
	}
	if jobs.Cancelled > 0 {
		counts += fmt.Sprintf(", %d cancelled", jobs.Cancelled)
	}
	if jobs.Skipped > 0 {
		counts += fmt.Sprintf(", %d skipped", jobs.Skipped)
	}
	return w.aboutSweep(kind, sweep, fmt.Sprintf("%s: %s.", outcome, counts))
}

// OfRegressions reports the points of a sweep that fell by more than a percentage
// against the published results. It returns false if there are none.
func (w Writer) OfRegressions(
	sweep *job.Sweep, compared []analysis.PointChange, threshold float64,
) (alert.Notification, bool) {
	fallen := slices.DeleteFunc(slices.Clone(compared), func(c analysis.PointChange) bool {
		return !c.Regressed(threshold)
	})
	if len(fallen) == 0 {
		return alert.Notification{}, false
	}
	lines := []string{fmt.Sprintf("is over %v%% below the published results at %d of %s.",
		threshold, len(fallen), english.Plural(len(compared), "point", ""))}
	for _, change := range fallen[:min(len(fallen), maxNamedRegressions)] {
		lines = append(lines, describeChange(change))
	}
	if len(fallen) > maxNamedRegressions {
		lines = append(lines, fmt.Sprintf("and %d more", len(fallen)-maxNamedRegressions))
	}
	n := w.aboutSweep(alert.SweepRegressed, sweep, strings.Join(lines, "\n"))
	n.Data.Regressions = fallen[:min(len(fallen), maxRegressions)]
	return n, true
}

func describeChange(c analysis.PointChange) string {
	var figures []string
	add := func(name string, change *float64) {
		if change != nil {
			figures = append(figures, name+" "+analysis.FormatChange(change))
		}
	}
	add(analysis.Throughput.Name, c.Throughput)
	add(analysis.Interactivity.Name, c.Interactivity)
	add(analysis.EvalScore.Name, c.Score)
	p := c.Point
	line := fmt.Sprintf("%s, %s on %s, %s, conc %d: %s",
		c.After, p.ModelPrefix, p.GPUType(), c.Arm, p.Conc, strings.Join(figures, ", "))
	if len(c.Marks) > 0 {
		line += " (" + c.Marks.Join(", ") + ")"
	}
	return line
}

// aboutSweep makes a notification whose text is the sweep's name followed by a predicate.
func (w Writer) aboutSweep(kind alert.NotificationType, sweep *job.Sweep, predicate string) alert.Notification {
	name := "Sweep " + sweep.ID.String()
	if sweep.Description != "" {
		name += fmt.Sprintf(" (%.200s)", sweep.Description)
	}
	return alert.Notification{
		Type: kind, Timestamp: *cmp.Or(sweep.EndedAt, &sweep.CreatedAt), Text: name + " " + predicate,
		URL: w.link("/sweeps/" + sweep.ID.String()), Data: alert.NotificationData{Sweep: sweep},
	}
}

// OfMissedRun reports why a schedule that was due submitted nothing.
func (w Writer) OfMissedRun(
	kind alert.NotificationType, schedule string, due time.Time, why string,
) alert.Notification {
	return alert.Notification{
		Type: kind, Timestamp: due, Text: fmt.Sprintf("The schedule %s submitted nothing: %s", schedule, why),
		URL: w.link("/sweeps"), Data: alert.NotificationData{Schedule: schedule},
	}
}

// OfTest is the notification that shows whether a webhook works.
func (w Writer) OfTest(webhook string, now time.Time) alert.Notification {
	return alert.Notification{
		Type: alert.WebhookTest, Timestamp: now, Text: "This is a test of the webhook " + webhook + ".",
		URL: w.link("/"),
	}
}
