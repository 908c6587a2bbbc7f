package migrations

import (
	"context"
	"database/sql"
	"fmt"
	"path"

	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
)

// relabelResults labels each result with the workers that its plans started, where a config used to be believed.
// It reads commands with the program's own code, since a point's history goes on only under the label that a new
// result gets. A result whose figures were divided by the wrong GPUs keeps its label, and is flagged.
func relabelResults(ctx context.Context, tx *sql.Tx) error {
	return rewrite[launched17, correction17]{
		query: `
			SELECT r.id, json_build_object(
				'point', r.point,
				'overridden', r.provenance ->> 'experimental' = 'true' OR jsonb_typeof(j.variant) = 'array',
				'plans', (
					SELECT json_agg(plan) FROM loads
					WHERE latest AND attempt_id = ANY(a.id || array(SELECT id FROM attempts WHERE gang = a.gang))))
			FROM results r JOIN jobs j ON j.id = r.job_id JOIN attempts a ON a.id = r.attempt_id`,
		convert: func(l launched17) (correction17, error) { return l.correction(), nil },
		update: `,
			flagged AS (
				UPDATE results SET warnings = warnings || (value ->> 'warning'),
					summary = jsonb_set(summary, '{work}', coalesce(summary -> 'work', '{}') || '{"differs": true}')
				FROM batch WHERE id = key AND value -> 'warning' IS NOT NULL),
			relabelled AS (
				UPDATE results SET point = (value -> 'point')::jsonb
				FROM batch WHERE id = key AND value -> 'point' IS NOT NULL RETURNING job_id, point)
			UPDATE jobs j
			SET point = j.point || jsonb_build_object('prefill', r.point -> 'prefill', 'decode', r.point -> 'decode')
			FROM relabelled r JOIN jobs measured ON measured.id = r.job_id
			WHERE r.point -> 'prefill' IS NOT NULL AND j.sweep_id = measured.sweep_id AND j.arm = measured.arm`,
	}.Run(ctx, tx)
}

// launched17 is a result's point, with the plan of each of its hosts.
type launched17 struct {
	Point job.Point `json:"point"`
	// Overridden says that the submission may have changed the server's flags.
	Overridden bool `json:"overridden"`
	Plans      []struct {
		Files  map[string]string `json:"files"`
		Member struct {
			Processes []struct {
				Role job.Role `json:"role"`
				Rank int      `json:"rank"`
				GPUs []int    `json:"gpus"`
				Argv []string `json:"argv"`
			} `json:"processes"`
		} `json:"member"`
	} `json:"plans"`
}

// A correction17 has a new label, or a warning, or neither.
type correction17 struct {
	Point   *job.Point `json:"point,omitempty"`
	Warning string     `json:"warning,omitempty"`
}

func (l launched17) correction() correction17 {
	var c correction17
	point := l.Point
	for _, labelled := range l.Point.Roles() {
		ran, held, known := l.workers(labelled)
		if !known {
			return correction17{}
		}
		// A multi-node recipe may itself leave some of its workers' GPUs idle, and those rightly count.
		used := ran.LabelledGPUs()
		leftIdle := used < held && l.Point.Multinode() && !l.Overridden
		if used != held && !leftIdle {
			return correction17{Warning: fmt.Sprintf(
				"its per-GPU figures are wrong: the %s workers ran as %dx%s, on %d GPUs, and are counted as %d",
				ran.Role, ran.Count, ran.Sizes(), used, labelled.GPUs())}
		}
		if ran.Count != labelled.Count || ran.Sizes() != labelled.Sizes() {
			point = point.WithRole(ran)
			c.Point = &point
		}
	}
	return c
}

// workers returns those that ran in the place of some labelled ones, and how many GPUs they held.
// They are not known for a script, or if their sizes cannot be read.
func (l launched17) workers(labelled job.RoleWorkers) (ran job.RoleWorkers, held int, known bool) {
	ran = labelled
	ran.Count = 0
	for _, plan := range l.Plans {
		for _, p := range plan.Member.Processes {
			if !p.Role.IsWorker() || (p.Role == job.RoleDecode) != (labelled.Role == job.RoleDecode) {
				continue
			}
			held += len(p.GPUs)
			if p.Rank > 0 {
				continue
			}
			ran.Count++
			sizes, err := engine.Parse(p.Argv).Sizes(labelled.Sizes(), func(name string) (string, bool) {
				text, found := plan.Files[path.Base(name)]
				return text, found
			})
			if err != nil {
				return ran, 0, false
			}
			ran.SetSizes(sizes)
		}
	}
	if !l.Point.Multinode() {
		held = l.Point.GPUs() // a recipe for a CPU holds none
	}
	return ran, held, ran.Count > 0
}
