package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/testrig"
)

// execute runs a command with flags of every kind. It returns the exit status, and
// either the flags that were set, as "name=value" in order of name, or the messages.
func execute(t *testing.T, site string, args ...string) (status int, output string) {
	t.Setenv("HOME", "/home/ada")
	t.Setenv("USER", "ada")
	var printed strings.Builder
	root := &cobra.Command{Use: "agent"}
	root.SetErr(&printed)
	for _, name := range []string{"run", "slurm"} {
		cmd := &cobra.Command{Use: name, RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "fail") {
				return errors.New("it failed")
			}
			cmd.Flags().VisitAll(func(f *pflag.Flag) {
				if f.Changed && f.Name != "site" {
					printed.WriteString(" " + f.Name + "=" + f.Value.String())
				}
			})
			return nil
		}}
		f := cmd.Flags()
		FromFile(f, "site")
		f.String("dir", "", "")
		f.String("url", "", "")
		f.StringArray("mount", nil, "")
		f.StringArray("env", nil, "")
		f.StringSlice("label", nil, "")
		f.Bool("offline", false, "")
		f.Int("gpus", 0, "")
		Paths(f, "dir", "mount")
		FromEnv(f, "dir", "gpus", "offline")
		if name == "slurm" {
			f.String("partition", "", "")
		}
		root.AddCommand(cmd)
	}
	if site != "" {
		path := filepath.Join(t.TempDir(), "site.yaml")
		testrig.Check(t, os.WriteFile(path, []byte(site), 0o644))
		args = append(args, "--site", path)
	}
	status = Main(root, append([]string{"run"}, args...))
	return status, strings.TrimSpace(printed.String())
}

func TestSettingsFileAsPeopleWriteIt(t *testing.T) {
	for site, want := range map[string]string{
		"dir: ~\nurl: null\ngpus:\nlabel: NULL\nmount: [~]\nslurm:": "",

		`url: "null"`:                        "url=null",
		`dir: "~"`:                           "dir=/home/ada",
		"dir: ~/models":                      "dir=/home/ada/models",
		"dir: $HOME/${USER}/$$5":             "dir=/home/ada/ada/$5",
		"dir: /data/a~b":                     "dir=/data/a~b",
		"dir: |\n  /data\n":                  "dir=/data",
		"mount: [~/data:/data:ro, '~:ro']":   "mount=[/home/ada/data:/data:ro,/home/ada:ro]",
		"url: nats://u:pa$$word@bus":         "url=nats://u:pa$$word@bus",
		"offline: yes":                       "offline=true",
		"offline: Off":                       "offline=false",
		"gpus: '8'":                          "gpus=8",
		"label: cluster:a, b300":             "label=[cluster:a,b300]",
		"env: {A: no, B: ~, C: [x], D: 010}": "env=[A=no,B=,C=x,D=010]",
		"gpus: 4\nrun: {gpus: 8}":            "gpus=8",
		"gpus: 4\nrun: {gpus: ~}":            "gpus=4",
		"partition: p\nslurm: {gpus: 2}":     "",
	} {
		if status, got := execute(t, site); status != 0 || got != want {
			t.Errorf("%q: got %q with status %d, want %q", site, got, status, want)
		}
	}
}

func TestMistakesInASettingsFileAreNamed(t *testing.T) {
	for site, want := range map[string]string{
		"offline: maybe":          `site.yaml:1:1: offline: "maybe" is not true or false`,
		"gpus: eight":             `gpus: "eight" is not a whole number`,
		"gpus: 010":               "drop its leading zero",
		"dir: [a, b]":             "dir takes one value",
		"dir: /scratch/$NOBODY":   "$NOBODY is not set",
		"dir: ~no-such-user/x":    "cannot expand ~no-such-user",
		"label: [cluster: b300]":  "label takes a list, and has a mapping",
		"slurm: batch":            "slurm is the section of a command",
		"run: {partition: p}":     `there is no setting "partition"`,
		"gpus: 8\nlabels: [b300]": `site.yaml:2:1: there is no setting "labels"; did you mean "label"?`,
	} {
		status, got := execute(t, site)
		if status != exitUsage || !strings.Contains(got, want) {
			t.Errorf("%q: got %q with status %d, want %q", site, got, status, want)
		}
	}
}

func TestFlagsOutrankVariablesWhichOutrankTheFile(t *testing.T) {
	t.Setenv("GPUSWEEP_GPUS", "2")
	t.Setenv("GPUSWEEP_DIR", "~/variable")
	t.Setenv("GPUSWEEP_OFFLINE", "yes")
	_, got := execute(t, "gpus: 3\ndir: /file\nurl: file\nlabel: [file]", "--gpus", "1", "--label", "a", "b", "--mount=~/flag")
	if want := "dir=/home/ada/variable gpus=1 label=[a,b] mount=[/home/ada/flag] offline=true url=file"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExitStatus(t *testing.T) {
	for arg, want := range map[string]int{"--offline": exitSuccess, "fail": exitFailure, "--no-such-flag": exitUsage} {
		if status, output := execute(t, "", arg); status != want {
			t.Errorf("%s: got %d, want %d: %s", arg, status, want, output)
		}
	}
}

func TestValues(t *testing.T) {
	const refused = ""
	tests := []struct {
		value      pflag.Value
		text, want string
	}{
		{new(Duration), "90", "1m30s"},
		{new(Duration), "15m", "15m0s"},
		{new(Duration), "1.5d", (36 * time.Hour).String()},
		{new(Duration), "0", refused},
		{new(Duration), "8:00:00", refused},
		{new(Size), "20GB", "20 GB"},
		{new(Size), "lots", refused},
		{new(Share), "7%", "7%"},
		{new(Share), "2.5 %", "2.5%"},
		{new(Share), "0.1", refused},
		{new(Share), "NaN%", refused},
		{new(Share), "101%", refused},
	}
	for _, test := range tests {
		got := refused
		if err := test.value.Set(test.text); err == nil {
			got = test.value.String()
		}
		if got != test.want {
			t.Errorf("the %s %q: got %q, want %q", test.value.Type(), test.text, got, test.want)
		}
	}
}

func TestTableKeepsUsersTextAsText(t *testing.T) {
	for markdown, want := range map[bool]string{
		false: "A       B\na|b [c  -\n",
		true:  "\n| A | B |\n| --- | --- |\n| a\\|b \\[c | - |\n\n",
	} {
		var out strings.Builder
		table := NewTableAs(&out, markdown, "A", "B")
		table.Row("a|b\x1b[c", "")
		testrig.Check(t, table.Flush())
		if out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	}
}
