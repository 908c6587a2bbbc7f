package process

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"gpusweep/internal/testrig"
)

func TestDescendants(t *testing.T) {
	// 1 has the children 2 and 5. Below 2 are 3 and then 4.
	table := []Info{{PID: 1}, {PID: 2, Parent: 1}, {PID: 3, Parent: 2}, {PID: 4, Parent: 3}, {PID: 5, Parent: 1}}
	for name, tc := range map[string]struct {
		match []int
		self  int
		want  []int
	}{
		"a subtree":                        {match: []int{2}, want: []int{2, 3, 4}},
		"a parent and its child, once":     {match: []int{2, 3}, want: []int{2, 3, 4}},
		"neither the caller nor below it":  {match: []int{1}, self: 3, want: []int{1, 2, 5}},
		"the caller's child, if it is one": {match: []int{3, 4}, self: 3, want: []int{4}},
		"no match":                         {},
	} {
		got := withDescendants(table, func(p Info) bool { return slices.Contains(tc.match, p.PID) }, tc.self)
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

// startShell runs a script, and returns once it has printed a line.
func startShell(t *testing.T, script string, env ...string) *Process {
	t.Helper()
	output, input, err := os.Pipe()
	testrig.Check(t, err)
	defer output.Close()
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdout = input
	cmd.Env = append(os.Environ(), env...)
	p, err := Start(cmd)
	testrig.Check(t, errors.Join(err, input.Close()))
	t.Cleanup(func() { p.Stop(syscall.SIGKILL, 0) })
	_, err = bufio.NewReader(output).ReadString('\n')
	testrig.Check(t, err)
	return p
}

func TestStopKillsAGroupThatIgnoresTheSignal(t *testing.T) {
	mark := "MARK=" + t.TempDir()
	p := startShell(t, `trap "" TERM; sleep 600 & echo ready; wait`, mark)
	p.Stop(syscall.SIGTERM, 10*time.Millisecond)
	testrig.WantError(t, p.Err(), "killed")
	testrig.Eventually(t, "the child to go too", func() bool {
		left, err := Find(func(p Info) bool { return p.HasEnv(mark) })
		return err == nil && len(left) == 0
	})
}

func TestKillAllSparesWhatDoesNotMatch(t *testing.T) {
	value := t.TempDir()
	marked := startShell(t, "echo ready; sleep 600; :", "MARK="+value)
	other := startShell(t, "echo ready; sleep 600; :", "MARK="+value+"2")
	if info, _ := Lookup(marked.PID()); !slices.Equal(info.Args(), []string{"sh", "-c", "echo ready; sleep 600; :"}) {
		t.Errorf("the arguments are %q", info.Args())
	}
	testrig.Check(t, KillAll(func(p Info) bool { return p.Getenv("MARK") == value }))
	testrig.WantError(t, marked.Err(), "killed")
	if other.Exited(0) {
		t.Error("the other process was killed")
	}
}

func TestOutputSaysWhatWentWrong(t *testing.T) {
	_, err := Output(t.Context(), time.Minute, "sh", "-c", "echo broken >&2; exit 3")
	testrig.WantError(t, err, "sh: exit status 3: broken")
	_, err = Output(t.Context(), time.Millisecond, "sleep", "600")
	testrig.WantError(t, err, "sleep: no answer in 1ms")

	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("the reason"))
	testrig.WantError(t, Run(ctx, exec.Command("sleep", "600")), "the reason")
}

func TestOnlyTheChildSeesItsTmpfs(t *testing.T) {
	dir := t.TempDir()
	testrig.Check(t, os.WriteFile(filepath.Join(dir, "ours"), nil, 0o644))
	p, err := StartWithTmpfs(exec.Command("sh", "-c", `test ! -e "$0/ours" && echo >"$0/theirs"`, dir), dir, 1<<20)
	if errors.Is(err, ErrCannotMount) {
		t.Skip(err)
	}
	testrig.Check(t, err)
	testrig.Check(t, p.Err())
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != "ours" {
		t.Errorf("outside, the directory holds %v", entries)
	}
}
