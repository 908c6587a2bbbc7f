package cli

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Duration is a positive flag value, written as "15m", "90d" or, the way InferenceX
// writes it, as a number of seconds.
type Duration time.Duration

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	if err != nil {
		parsed, err = time.ParseDuration(text + "s")
	}
	if days, ok := strings.CutSuffix(text, "d"); ok {
		parsed, err = time.ParseDuration(days + "h")
		parsed = 24 * min(parsed, math.MaxInt64/24)
	}
	if err != nil || parsed <= 0 {
		return errors.New("expected seconds above 0, or a duration such as 15m")
	}
	*d = Duration(parsed)
	return nil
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

func (s *Size) String() string { return humanize.BytesN(uint64(*s), 6) }

// Type implements pflag.Value.
func (s *Size) Type() string { return "size" }
