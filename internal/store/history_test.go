package store

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"gpusweep/internal/health"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

func TestKeptHistoryEqualsOneReadAfresh(t *testing.T) {
	t.Parallel()
	ctx, rng := t.Context(), rand.New(rand.NewPCG(1, 2))
	s, err := Open(ctx, pgtest.NewDatabase(t))
	testrig.Check(t, err)
	defer s.Close()
	testrig.Check(t, exec(ctx, s.db, `
		INSERT INTO pools (name) VALUES ('p'), ('other');
		INSERT INTO nodes VALUES ('a', 'p', '{}', '', '{}', '{}', true, now()), ('b', 'p', '{}', '', '{}', '{}', true, now());
		INSERT INTO sweeps (request_hash, description, submitter, link, commit, request) VALUES ('', '', '', '', '', '');
		INSERT INTO jobs (sweep_id, config, recipe, arm, purpose, point, needs, placement, traits, canary, waits, family, priority, turn)
			VALUES (1, '', '', '', 'work', '{"runner": "", "image": "", "conc": 1}', '{}', '{}', '', false, false, '', 0, 0)`))
	history := func(v *View) map[string][]health.Attempt {
		testrig.Check(t, s.LockPool(ctx, v, func(p *Pass) error {
			_, err := p.Nodes(ctx)
			return err
		}))
		return v.history
	}
	view := NewView("p")
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	longest := 0
	for step := range 100 {
		for range rng.IntN(10) {
			testrig.Check(t, exec(ctx, s.db, `INSERT INTO attempts (job_id, node, purpose, state, open, ended_at) VALUES (1, $1, $2, $3, false, now())`,
				pick("a", "b"), pick("work", "work", "work", "probe", "diagnosis", []string{"reference", "work"}[step/20%2]), pick("succeeded", "succeeded", "succeeded", "failed", "lost")))
		}
		testrig.Check(t, exec(ctx, s.db, `UPDATE attempts SET refunded = true, state = replace(state, 'lost', 'failed') WHERE seq % 40 = $1`, rng.IntN(40)))
		testrig.Check(t, exec(ctx, s.db, `UPDATE nodes SET pool = $1 WHERE name = 'b'`, pick("p", "p", "p", "p", "other")))
		kept, fresh := history(view), history(NewView("p"))
		longest = max(longest, len(kept["a"]))
		if !reflect.DeepEqual(kept, fresh) {
			t.Fatalf("after step %d, kept\n%v\nand read\n%v", step, kept, fresh)
		}
	}
	if longest <= health.Window {
		t.Errorf("no reference run outlived the window of %d attempts", longest)
	}
}
