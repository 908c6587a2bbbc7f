package failure

import (
	"fmt"
	"io"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

// A Classifier weighs the logs of one attempt.
type Classifier struct {
	catalog *Catalog
	best    *suspect
	weight  rank        // of best, against the lines of other logs
	tail    job.Finding // the end of the first log that has any text, for when no line decides
}

// Classifier returns a classifier that has read nothing.
func (c *Catalog) Classifier() *Classifier { return &Classifier{catalog: c} }

// Read scans one log. Between lines that explain as much, the earlier log's wins,
// so start with the log of the process that failed.
func (c *Classifier) Read(name string, log io.Reader) error {
	s, err := c.catalog.scan(name, log)
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	isFirst := c.tail.Excerpt == ""
	if isFirst {
		c.tail = job.Finding{Log: name, Excerpt: strings.Join(s.context(), "\n")}
	}
	found := s.suspects.choose()
	if found == nil {
		return nil
	}
	if weight := weightOf(found, isFirst); weight > c.weight {
		c.best = found
		c.weight = weight
	}
	return nil
}

// weightOf ranks a log's deciding line against those of other logs, whose order in time is unknown.
func weightOf(s *suspect, inFirstLog bool) rank {
	isVague := s.Rank == complaint && s.Class == Unknown || s.Rank.weak() && s.doubtful()
	switch {
	case s.Rank == hardware && s.log == journal.KernelLog:
		return hardware + 1 // above a job's copy of such a line
	case isVague && !inFirstLog:
		return fallout // a router or a client complains whenever its server fails
	case isVague && s.doubtful():
		return death
	case s.Rank == complaint, s.Rank == exception:
		return symptom
	default:
		return s.Rank
	}
}

// Finding returns the best explanation so far, or the class Healthy if the logs show no failure.
func (c *Classifier) Finding() job.Finding {
	if c.best == nil {
		f := c.catalog.Finding(Healthy)
		f.Log = c.tail.Log
		f.Excerpt = c.tail.Excerpt
		return f
	}
	f := c.catalog.classOf(c.best)
	f.Log = c.best.log
	f.Line = c.best.line
	f.Evidence = c.best.evidence
	f.Excerpt = strings.Join(c.best.context, "\n")
	f.Fingerprint = Fingerprint(f.Evidence)
	return f
}

// Explain returns the finding for an attempt that is known to have failed, which is never Healthy.
// The message is what the runner saw, and stands in for the deciding line if no log has a better one.
func (c *Classifier) Explain(message string) job.Finding {
	fromLogs := c.Finding()
	s, _ := c.catalog.scan("", strings.NewReader(message)) // a string reads without error
	said := s.suspects.choose()
	if c.explains(said) {
		return fromLogs
	}
	f := c.catalog.Finding(Unknown)
	if said != nil {
		f = c.catalog.classOf(said)
	}
	f.Evidence = message
	f.Fingerprint = Fingerprint(message)
	f.Log = fromLogs.Log
	f.Excerpt = fromLogs.Excerpt
	return f
}

// explains reports whether the logs say at least as much as the runner did, which may be nil.
func (c *Classifier) explains(said *suspect) bool {
	switch {
	case c.best == nil:
		return false
	case said == nil:
		return true
	case said.Rank == symptom && c.best.Rank == death:
		return true // the runner watches from outside, where a death shows as failed requests or a stall
	default:
		return weightOf(said, false) <= c.weight
	}
}
