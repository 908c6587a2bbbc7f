package e2e

import (
	"os"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

// ownClient stands in for InferenceX's fixed-length client. It checks that the server listens, and invents a result.
const ownClient = `set -eu
[ "$OF_SETTINGS" = yes ]
: 3<>"/dev/tcp/$SRT_FRONTEND_HOST/$SRT_FRONTEND_PORT"
n=$((CONC * 10)) in=$((ISL * 9 / 10)) out=$((OSL * 9 / 10))
printf '{"completed": %d, "num_prompts": %d, "max_concurrency": %d, "duration": 100, "median_ttft_ms": 500,
	"median_tpot_ms": 10, "total_token_throughput": %de-2, "output_throughput": %de-2}' \
	$n $n $CONC $((n * (in + out))) $((n * out)) > "$RESULT_DIR/$RESULT_FILENAME.json"
`

func TestCheckoutsOwnClientMakesTheLoad(t *testing.T) {
	files := checkout{t, t.TempDir()}
	testrig.Check(t, os.CopyFS(files.dir, os.DirFS(testrig.Shared(t, "inferencex-today", "inferencex-e2e"))))
	c := newCluster(t)
	submit := []string{
		"submit", "--inferencex-dir", files.dir, "--config-keys", "dsr1-fp8-b300-sglang-mtp", "--trim-conc",
		"--no-evals", "--watch",
	}
	testrig.WantText(t, c.run(submit...).stderr, "missing-client", "--driver native")

	files.write("benchmarks/runtime_settings.sh", "export OF_SETTINGS=yes\n")
	files.write("benchmarks/single_node/srt_fixed_sequence.sh", ownClient)
	h := c.newHost("a", "b300")
	h.flags = append(h.flags, "--label", "b300")
	h.useReal("bash", "env")
	h.start()
	c.run(submit...).wants(0)
	r := decode[[]job.Result](c.run("results", "--json"))[0]
	if r.Driver != job.DriverScript || r.Tree == "" || r.Summary.Requests != 10*r.Point.Conc {
		t.Errorf("the result has %+v and %+v", r.Provenance, r.Summary)
	}
	c.run("logs", "j1", "--file", "result.json").wants(0, "max_concurrency")
}
