// Package testrig gives tests the real things that they run against: reference
// data, optional tools and the project's own binaries. Only tests import it.
package testrig

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// startDir is where go test started this process: the directory of a package.
var startDir, _ = os.Getwd()

// Root returns the repository's top directory.
func Root() string {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("the tests must start inside the repository, and not in " + startDir)
}

// Missing skips a test that lacks something optional. In CI nothing is optional.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Long marks one of the longest tests, which go test -short leaves out.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("this is one of the longest tests; make test LONG=1 runs it, as .ci/run does")
	}
}

// Race reports whether this test was built with the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Overlap lets more tests run at once than there are cores, for a package whose tests spend most of their time
// waiting. Call it from TestMain. It only changes the default of go test's -parallel.
func Overlap() {
	const most = 24 // their orchestrators' connections must fit in one Postgres
	perCore := 3
	if Race() {
		perCore = 2 // the detector turns much of the waiting into work
	}
	parallel := min(perCore*runtime.GOMAXPROCS(0), most)
	if err := flag.Set("test.parallel", strconv.Itoa(parallel)); err != nil {
		panic(err)
	}
}

// Shared returns a path in the reference data, which is third-party material
// kept beside the repository rather than in it.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	dir := filepath.Join(Root(), "..", "shared", "testdata")
	if _, err := os.Stat(dir); err != nil {
		Missing(t, "this test compares with third-party reference data, which is not at %s", dir)
	}
	return filepath.Join(append([]string{dir}, elem...)...)
}

// Tool returns the path of an optional program.
func Tool(t testing.TB, name, howToInstall string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "this test needs %s on PATH: %s", name, howToInstall)
	}
	return path
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError fails the test unless err mentions every one of the texts.
func WantError(t testing.TB, err error, mentions ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one mentioning %q", mentions)
	}
	WantText(t, err.Error(), mentions...)
}

// WantText fails the test unless text contains every one of the parts.
func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

// ReadJSON decodes a JSON file, gzipped if its name says so.
func ReadJSON[T any](t testing.TB, path string) T {
	t.Helper()
	data, err := os.ReadFile(path)
	Check(t, err)
	if strings.HasSuffix(path, ".gz") {
		r, err := gzip.NewReader(bytes.NewReader(data))
		Check(t, err)
		data, err = io.ReadAll(r)
		Check(t, err)
	}
	return Unmarshal[T](t, data)
}

// Unmarshal decodes JSON.
func Unmarshal[T any](t testing.TB, data []byte) T {
	t.Helper()
	var v T
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatalf("%v in %.300s", err, data)
	}
	return v
}

// AsJSON returns v as generic JSON values, to compare with a reference file.
func AsJSON(t testing.TB, v any) any {
	t.Helper()
	data, err := json.Marshal(v)
	Check(t, err)
	return Unmarshal[any](t, data)
}

// Eventually waits for a condition. The limit only ends a test that is failing.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); {
		waited := time.Since(start)
		if waited > 2*time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
		// Asking can be costly, as through the API, so a long wait asks less often than a short one.
		time.Sleep(min(max(waited/4, 5*time.Millisecond), 100*time.Millisecond))
	}
}
