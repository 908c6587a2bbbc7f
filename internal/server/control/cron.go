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
// A time that the clocks skip is due as long after the jump as it would have been,
// and one that they repeat is due the first time only.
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
	next := firstAfter(times, after.In(location))
	if next.IsZero() {
		return time.Time{}, invalid("%q names no date that is to come", expression)
	}
	return next, nil
}

// day is as long as any jump of the clocks, and shorter than the time between two.
const day = 24 * time.Hour

// firstAfter returns the first of some times of day that comes after a moment, or the zero time. The cron
// library loses its way where clocks jump, so it is asked only about readings of the clock, written as UTC.
func firstAfter(times *cron.SpecSchedule, after time.Time) time.Time {
	// A reading that was skipped is due later than those just after the jump, so they are not in order.
	from := after.UTC().Add(min(offsetAt(after), offsetAt(after.Add(-day))))
	var first time.Time
	for reading := times.Next(from); !reading.IsZero(); reading = times.Next(reading) {
		due, skipped := momentOf(reading, after.Location())
		if !due.After(after) {
			continue
		}
		if first.IsZero() || due.Before(first) {
			first = due
		}
		if !skipped || due.Sub(first) > day {
			break
		}
	}
	return first
}

// momentOf returns when a zone's clocks first show a reading or, if they skip it, when they would have.
func momentOf(reading time.Time, zone *time.Location) (moment time.Time, skipped bool) {
	earlier := offsetAt(reading.Add(-day).In(zone))
	moment = reading.Add(-earlier).In(zone)
	later := offsetAt(moment)
	if shifted := reading.Add(-later).In(zone); offsetAt(shifted) == later {
		return shifted, false
	}
	return moment, true
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
