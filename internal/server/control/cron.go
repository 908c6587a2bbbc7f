package control

import (
	"strings"
	"time"
	_ "time/tzdata" // every orchestrator must know a schedule's zone, whatever its host has installed

	cron "github.com/netresearch/go-cron"
)

// cronParser reads what crontab does. As there, a day is due if it matches either of the two day fields.
var cronParser = cron.MustNewParser(
	cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)

// nextRun returns the first time after a moment that a cron expression names in a time zone.
// A time that the clocks skip is due when they jump, and one that they repeat is due once.
func nextRun(expression, zone string, after time.Time) (time.Time, error) {
	location, err := time.LoadLocation(zone)
	if err != nil || location == time.Local {
		return time.Time{}, invalid("%q is not a time zone; use a name such as UTC or America/Los_Angeles", zone)
	}
	if strings.Contains(expression, "TZ=") {
		return time.Time{}, invalid("give the time zone by itself, and not in the cron expression")
	}
	parsed, err := cronParser.Parse(expression)
	if err != nil {
		return time.Time{}, invalid("%q is not a cron expression such as \"0 2 * * *\": %v", expression, err)
	}
	times, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return time.Time{}, invalid("%q names no times of day; use five fields, such as \"0 */6 * * *\"", expression)
	}
	after = after.In(location)
	next := times.Next(after)
	for !next.IsZero() && wallClock(next) <= wallClock(after) {
		next = times.Next(next)
	}
	if next.IsZero() {
		return time.Time{}, invalid("%q names no date that is to come", expression)
	}
	return next, nil
}

// wallClock returns what a clock shows at a time, in a form that sorts.
func wallClock(t time.Time) string { return t.Format(time.DateTime) }
