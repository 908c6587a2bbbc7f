package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

// wantAllOf fails the test unless got has everything that want has. It may have more keys.
func wantAllOf(t *testing.T, path string, want, got gjson.Result) {
	switch {
	case want.IsObject():
		for key, value := range want.Map() {
			wantAllOf(t, path+"."+key, value, got.Map()[key])
		}
	case want.IsArray() && len(want.Array()) == len(got.Array()):
		for i, value := range want.Array() {
			wantAllOf(t, fmt.Sprint(path, ".", i), value, got.Array()[i])
		}
	case !reflect.DeepEqual(want.Value(), got.Value()):
		t.Errorf("%s was %.200s, and is now %.200s", path, want.Raw, got.Raw)
	}
}

// Each directory has a dump that the release with that schema wrote, and what its commands then printed for s1.
func TestDatabaseOfEachEarlierSchemaOpensWhole(t *testing.T) {
	const releasedSchemas = 2
	for schema := 1; schema <= releasedSchemas; schema++ {
		t.Run(fmt.Sprint(schema), func(t *testing.T) {
			t.Parallel()
			read := func(name string) string {
				data, err := os.ReadFile(filepath.Join("testdata", fmt.Sprint("schema-", schema), name))
				testrig.Check(t, err)
				return string(data)
			}
			database, _ := startPostgres(t)
			pgtest.Exec(t, database, read("dump.sql"))
			c := &cluster{t: t, dir: t.TempDir(), flags: []string{"--database-url", database}, env: []string{"TZ=UTC"}, url: "127.0.0.1:0", natsURL: "127.0.0.1:0"}
			c.serve()
			for _, what := range []string{"sweeps", "jobs", "results"} {
				wantAllOf(t, what, gjson.Parse(read(what+".json")), gjson.Parse(c.run(what, "s1", "--json").wants(0).stdout))
			}
			if log := c.run("logs", "j1").wants(0).stdout; log != read("server.log") {
				t.Errorf("the log is now:\n%s", log)
			}
			if schema >= 2 { // s3 failed, and was then retried and cancelled
				jobs := gjson.Parse(c.run("jobs", "s3", "--json").wants(0).stdout)
				wantAllOf(t, "jobs", gjson.Parse(read("jobs-s3.json")), jobs)
				if jobs.Get("0.attempts.0.blamed").Bool() {
					t.Error("a try that a retry gave back is now blamed on its node")
				}
				c.run("tokens").wants(0, "submitter")
			}
			c.run("nodes", "a").wants(0, "cordoned", "it crashes")
			c.addHost("c", "b300")
			c.run("sweeps", "s2", "--watch").wants(0, "2 succeeded") // it was queued before the upgrade

			pgtest.Exec(t, database, "INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, true)")
			c.run("serve", "--database-url", database, "--nats-url", c.natsURL, "--listen", "127.0.0.1:0").wants(1, "its schema is version 999")
		})
	}
}

func TestAgentsMayLagAndBadMessagesAreSetAside(t *testing.T) {
	c := newCluster(t)
	conn, err := nats.Connect(c.natsURL, nats.CustomInboxPrefix("_INBOX_gpusweep.old"))
	testrig.Check(t, err)
	defer conn.Close()
	ask := func(method, body string, version ...string) gjson.Result {
		msg := &nats.Msg{Subject: "gpusweep.node.old." + method, Data: []byte(body)}
		if version != nil {
			msg.Header = nats.Header{"Gpusweep-Version": version}
		}
		reply, err := conn.RequestMsg(msg, time.Minute)
		testrig.Check(t, err)
		return gjson.ParseBytes(reply.Data)
	}
	// These are the messages of version 1.
	const beat = `{"instance":"x","labels":["cluster:b300-nv"],"facts":{"gpus":8}}`
	run := func(journal string) {
		var id string
		testrig.Eventually(t, "an assignment", func() bool { id = ask("heartbeat", beat).Get("reply.run").Str; return id != "" })
		testrig.WantText(t, ask("claim", `{"attempt":"`+id+`","token":"t"}`).Get("reply.plan.server.argv").Raw, "vllm")
		data := base64.StdEncoding.EncodeToString([]byte(journal + "\n"))
		if reply := ask("ship", `{"attempt":"`+id+`","file":"agent.jsonl","offset":0,"data":"`+data+`"}`); int(reply.Get("reply.next").Int()) != len(journal)+1 {
			t.Fatalf("the journal was not taken: %s", reply.Raw)
		}
	}
	const end = `{"at":"2026-01-01T00:00:00Z","end":{"state":"succeeded","measurement":{"summary":{"eval":{"name":"NAME"}},"metrics":{}}},"empty":true}`
	c.run(c.sweep(1, plain)...).wants(0)
	run("not an event\n" + strings.Replace(end, "NAME", `\u0000`, 1)) // Postgres cannot store that
	run(end)
	c.run("jobs", "j1").wants(0, "succeeded", "unstorable-result")

	testrig.WantText(t, ask("heartbeat", beat, "99").Get("error").Str, "upgrade the orchestrators first")
	ask("claim", "{")
	c.run("set-aside").wants(0, "version 99", "unexpected end of JSON", "some lines are not events", "Unicode")
	_, metrics := c.http(http.MethodGet, "/metrics", "")
	testrig.WantText(t, metrics, "gpusweep_set_aside_total 4")
}

// This follows the manual, onto another machine's data directory.
func TestRestoredBackupGetsLaterResultsFromTheNodes(t *testing.T) {
	testrig.Long(t)
	dump, psql := testrig.Tool(t, "pg_dump", "it comes with Postgres"), testrig.Tool(t, "psql", "it comes with Postgres")
	c := newCluster(t)
	c.addHost("a", "b300")
	c.run(append(c.sweep(1, plain), "--watch")...).wants(0)
	c.run(c.sweep(4, plain)...).wants(0)
	c.awaitJob("j2", "measure", inWorkload)
	backup := filepath.Join(t.TempDir(), "backup.sql")
	execute(t, exec.Command(dump, "--no-owner", "--file", backup, c.databaseURL())).wants(0)
	c.awaitJob("j2", "end", ended)
	state := func() string {
		return c.run("results").wants(0).stdout + c.run("logs", "j1").stdout + c.run("logs", "j2").stdout
	}
	before := state()
	c.server.Stop(syscall.SIGTERM, time.Minute)

	fresh := startCluster(t) // where no agent looks
	execute(t, exec.Command(psql, "-1", "-v", "ON_ERROR_STOP=1", "-c", "DROP SCHEMA public CASCADE; CREATE SCHEMA public", "-f", backup, fresh.databaseURL())).wants(0)
	fresh.server.Stop(syscall.SIGTERM, time.Minute)
	c.dir = fresh.dir
	c.serve()
	if j := c.awaitJob("j2", "end", ended); len(j.Attempts) != 1 || state() != before {
		t.Errorf("after %d attempts, there is:\n%s\nwhere there was:\n%s", len(j.Attempts), state(), before)
	}
	c.run(append(c.sweep(1, plain), "--watch")...).wants(0)
}
