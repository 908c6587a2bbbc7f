package plan_test

import (
	"strings"
	"testing"

	"gpusweep/internal/plan"
)

func TestUnmounted(t *testing.T) {
	member := plan.Member{Mounts: []plan.Mount{
		{Source: plan.ModelPath, Target: "/model"},
		{Source: plan.ResultDir, Target: "/logs"},
		{Target: "/dev/shm"},
	}}
	for text, want := range map[string]string{
		"/model":                      "${MODEL_PATH}",
		"--config=/logs/a.yaml":       "--config=${RESULT_DIR}/a.yaml",
		`{"a":"/model","b":"/logs/"}`: `{"a":"${MODEL_PATH}","b":"${RESULT_DIR}/"}`,
		"/models/other":               "/models/other",
		"/opt/model":                  "/opt/model",
		"http://model/logs":           "http://model/logs",
		"/dev/shm/a":                  "/dev/shm/a",
	} {
		if got := member.Unmounted(text); got != want {
			t.Errorf("Unmounted(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestCommand(t *testing.T) {
	const mpirun = "mpirun --allow-run-as-root --oversubscribe --bind-to none --tag-output "
	member := plan.Member{Hosts: []plan.Host{{Address: "10.0.0.1"}, {Address: "10.0.0.2"}, {Address: "10.0.0.3"}}}
	engine := []string{"engine"}
	wide := &plan.MPI{Members: []int{1, 2}, Ranks: 8}
	for _, test := range []struct {
		process plan.Process
		want    string
	}{
		{plan.Process{Argv: engine}, "engine"},
		{plan.Process{Argv: engine, MPI: &plan.MPI{Members: []int{0}, Ranks: 2}}, mpirun + "-np 2 engine"},
		{
			plan.Process{Argv: engine, MPI: wide},
			mpirun + "-np 8 -H 10.0.0.2:4,10.0.0.3:4 --mca plm_rsh_no_tree_spawn 1 --mca plm_rsh_agent relay engine",
		},
		{plan.Process{MPI: wide, Rank: 1}, ""},
	} {
		if got := strings.Join(member.Command(&test.process, "relay"), " "); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
