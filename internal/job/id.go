package job

import (
	"database/sql/driver"
	"fmt"
	"strconv"
	"strings"
)

// A SweepID is written "s12". The letter lets one command take either kind of id.
type SweepID int64

// An ID identifies a job and is written "j345".
type ID int64

func (id SweepID) String() string { return fmt.Sprintf("s%d", int64(id)) }
func (id ID) String() string      { return fmt.Sprintf("j%d", int64(id)) }

// MarshalText implements encoding.TextMarshaler.
func (id SweepID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *SweepID) UnmarshalText(text []byte) error { return parseID(id, string(text), "sweep") }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error { return parseID(id, string(text), "job") }

// Value implements driver.Valuer: an id is stored as its number, not its text.
func (id SweepID) Value() (driver.Value, error) { return int64(id), nil }

// Value implements driver.Valuer.
func (id ID) Value() (driver.Value, error) { return int64(id), nil }

func parseID[T ~int64](id *T, text, kind string) error {
	digits, ok := strings.CutPrefix(text, kind[:1])
	n, err := strconv.ParseInt(digits, 10, 64)
	if !ok || err != nil || n <= 0 {
		return fmt.Errorf("%q is not a %s id, which looks like %s12", text, kind, kind[:1])
	}
	*id = T(n)
	return nil
}
