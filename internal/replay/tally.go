package replay

import (
	"errors"
	"fmt"
	"time"

	"gpusweep/internal/results"
)

const (
	maxFailedShare   = 0.10
	maxOverflowShare = 0.01
	// A send this late would show in the latencies of a fast server.
	lateSend     = 100 * time.Millisecond
	maxLateShare = 0.01
)

// A tally counts the outcomes of a run and judges it.
type tally struct {
	keep  func(*results.Record) error
	lanes int

	measured, failed int
	lastFailure      *results.RequestError
	overflows        int
	lastOverflow     *results.RequestError
	late             int
}

// add records an outcome, and returns an error if the run cannot go on.
func (t *tally) add(o outcome, epoch time.Time, stop time.Duration) error {
	r := o.record
	if isOverflow(r.Error) {
		t.lastOverflow = r.Error
		if !r.Warmup {
			t.overflows++
		}
		if t.measured == 0 && t.overflows > 100*t.lanes {
			return t.verdict()
		}
		return nil
	}
	if r.Error == nil && r.End.Sub(epoch)-grace > stop {
		return nil
	}
	if err := t.keep(&r); err != nil {
		return err
	}
	if r.Warmup {
		if r.Error != nil && o.call.stream.isRoot() {
			return fmt.Errorf("a warm-up request failed: %w", r.Error)
		}
		return nil
	}
	t.measured++
	if r.Start.Sub(epoch)-o.call.due > lateSend {
		t.late++
	}
	if r.Error != nil {
		t.failed, t.lastFailure = t.failed+1, r.Error
	}
	if t.measured >= max(t.lanes, 10) {
		return t.verdict()
	}
	return nil
}

func (t *tally) verdict() error {
	switch {
	case t.measured == 0 && t.lastOverflow != nil:
		return fmt.Errorf("no request completed, because the traces overflow the model's context: %w", t.lastOverflow)
	case t.measured == 0:
		return errors.New("no request completed in the measured phase")
	case float64(t.failed) > maxFailedShare*float64(t.measured):
		return fmt.Errorf("%d of %d requests failed, over the limit of 10%%; the last was %w", t.failed, t.measured, t.lastFailure)
	}
	return nil
}

func (t *tally) warnings(calibrated bool, failure error) (warnings []string) {
	if failure != nil {
		warnings = append(warnings, "the run failed: "+failure.Error())
	}
	if !calibrated {
		warnings = append(warnings, "prompt lengths are approximate: "+errNoTokenizer.Error())
	}
	if responses := t.measured + t.overflows; float64(t.overflows) > maxOverflowShare*float64(responses) {
		warnings = append(warnings, fmt.Sprintf("%d of %d requests overflowed the model's context and were left out", t.overflows, responses))
	}
	if float64(t.late) > maxLateShare*float64(t.measured) {
		warnings = append(warnings, fmt.Sprintf("the client fell behind: %d of %d requests went out over %s late", t.late, t.measured, lateSend))
	}
	return warnings
}
