package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Duration is a positive flag value, written as "15m", "90d" or, the way InferenceX
// writes it, as a number of seconds.
type Duration time.Duration

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	parsed, err := parseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("expected seconds above 0, or a duration such as 15m")
	}
	*d = Duration(parsed)
	return nil
}

func parseDuration(text string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		asHours, err := time.ParseDuration(days + "h")
		return 24 * min(asHours, math.MaxInt64/24), err
	}
	if parsed, err := time.ParseDuration(text); err == nil {
		return parsed, nil
	}
	return time.ParseDuration(text + "s")
}

func (d *Duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

// Type implements pflag.Value.
func (d *Duration) Type() string { return "duration" }

// A Size is a flag value in bytes, written as "20GB".
type Size int64

// Set implements pflag.Value.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("expected a size such as 20GB")
	}
	*s = Size(n)
	return nil
}

func (s *Size) String() string { return humanize.SIWithDigits(float64(*s), 6, "B") }

// Type implements pflag.Value.
func (s *Size) Type() string { return "size" }

// A Share is a flag value from 0 to 1, written as "10%".
type Share float64

// Set implements pflag.Value.
func (s *Share) Set(text string) error {
	digits, hasSign := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	inRange := percent >= 0 && percent <= 100
	if err != nil || !hasSign || !inRange {
		return errors.New("expected from 0% to 100%, with the sign")
	}
	*s = Share(percent / 100)
	return nil
}

func (s *Share) String() string { return strconv.FormatFloat(100*float64(*s), 'g', 6, 64) + "%" }

// Type implements pflag.Value.
func (s *Share) Type() string { return "percentage" }
