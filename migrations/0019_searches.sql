-- +goose Up

-- A diagnosis is a search, whose question is stored with its sweep. One that has ended keeps the state that it had.
UPDATE sweeps s
SET strategy = json_build_object('diagnose',
        json_build_object('job', 'j' || d.job_id, 'suspect', d.suspect, 'control', d.control, 'trait', d.trait)),
    deciding = EXISTS (SELECT FROM jobs WHERE sweep_id = s.id AND state IN ('queued', 'running'))
FROM diagnoses d WHERE d.sweep_id = s.id;

UPDATE jobs SET searched = true, seen = CASE WHEN state IN ('queued', 'running') THEN '' ELSE state END
WHERE sweep_id IN (SELECT sweep_id FROM diagnoses);

DROP TABLE diagnoses;

CREATE INDEX sweeps_by_suspect ON sweeps ((strategy #>> '{diagnose,suspect}'), id)
WHERE strategy #>> '{diagnose,suspect}' IS NOT NULL;

-- The jobs that searches have added, and that may be waiting for nodes that have gone.
CREATE INDEX jobs_added_and_queued ON jobs (id) WHERE state = 'queued' AND key IS NOT NULL;
