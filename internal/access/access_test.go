package access

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gpusweep/internal/testrig"
)

func TestWhatEachRoleIncludes(t *testing.T) {
	includes := map[Role][]Role{
		Viewer:    {Viewer},
		Submitter: {Viewer, Submitter},
		Launcher:  {Viewer, Launcher},
		Operator:  {Viewer, Submitter, Launcher, Operator},
		Agent:     {Agent},
	}
	for role, want := range includes {
		for needed := range includes {
			if got := role.Includes(needed); got != slices.Contains(want, needed) {
				t.Errorf("%s includes %s: %t", role, needed, got)
			}
		}
	}
}

// wantOutcome checks that err mentions a text, or is nil for "".
func wantOutcome(t *testing.T, err error, mention string) {
	t.Helper()
	if mention == "" {
		testrig.Check(t, err)
	} else {
		testrig.WantError(t, err, mention)
	}
}

func TestCheckGrant(t *testing.T) {
	for grant, problem := range map[Grant]string{
		{Name: "ci", Role: Submitter}:                                      "",
		{Name: "a", Role: Agent, Scope: "a"}:                               "",
		{Name: "a", Role: Agent, Scope: "a", Pool: "cluster:x"}:            "",
		{Name: "l", Role: Launcher, Scope: "cluster:x", Pool: "cluster:x"}: "",
		{Name: "l", Role: Launcher, Scope: "cluster:x", Pool: "cluster:y"}: "confined to its scope",
		{Name: "ci", Role: Submitter, Pool: "cluster:x"}:                   "only an agent's token",
		{Name: "a", Role: Agent}:                                           "needs a node",
		{Name: "v", Role: Viewer, Scope: "a"}:                              "the others have none",
		{Name: "a", Role: Agent, Scope: "a.*"}:                             "must be a hostname",
		{Name: "two\nlines", Role: Viewer}:                                 "control characters",
	} {
		wantOutcome(t, grant.Check(), problem)
	}
}

func TestConfinedAgentMayHaveOnlyItsOwnPoolsLabels(t *testing.T) {
	confined := Grant{Name: "t", Role: Agent, Scope: "a", Pool: "cluster:x"}
	taken := []string{"cluster:x", "h100", "a", "b", "simulated"}
	tests := []struct {
		labels  []string
		problem string
	}{
		{[]string{"b300", "cluster:x", "a", "simulated"}, ""},
		{[]string{"cluster:y"}, "its labels put it in cluster:y"},
		{[]string{"cluster:x", "cluster:y"}, "its label cluster:y names another"},
		{[]string{"cluster:x", "h100"}, "its label h100 names another"},
		{[]string{"cluster:x", "b"}, "its label b names another"},
	}
	for _, test := range tests {
		wantOutcome(t, confined.CheckLabels(test.labels, taken), test.problem)
		testrig.Check(t, Grant{Role: Agent, Scope: "a"}.CheckLabels(test.labels, taken))
	}
}

func TestCallerWithoutAuthenticationMayDoAnything(t *testing.T) {
	if !May(t.Context(), Operator) || Name(t.Context(), "ada") != "ada" {
		t.Error("without a token, the caller should be an operator of the name that they claim")
	}
	ctx := WithCaller(t.Context(), &Token{Grant: Grant{Name: "ci", Role: Viewer}})
	if May(ctx, Submitter) || Name(ctx, "ada") != "ci" {
		t.Error("with a token, the caller should have its role and its name")
	}
}

func TestIsLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"localhost": true, "LOCALHOST:80": true, "127.0.0.2:80": true, "[::1]": true, "[::1]:80": true,
		":80": false, "0.0.0.0:80": false, "localhost.example.com": false, "192.0.2.1": false,
	} {
		if IsLoopback(address) != want {
			t.Errorf("%s: want %t", address, want)
		}
	}
}

func TestSecretFileIsItsOwnersAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	testrig.Check(t, WriteSecret(path, "\ufeffgsw_secret\r"))
	if got, err := ReadSecret(path); err != nil || got != "gsw_secret" {
		t.Errorf("got %q, %v", got, err)
	}
	testrig.Check(t, os.Chmod(path, 0o640))
	_, err := ReadSecret(path)
	testrig.WantError(t, err, "chmod 600")
}
