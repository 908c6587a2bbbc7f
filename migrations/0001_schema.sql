-- +goose Up

CREATE TABLE sweeps (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    idempotency_key text UNIQUE,
    request_hash    text NOT NULL,
    description     text NOT NULL,
    submitter       text NOT NULL,
    link            text NOT NULL,
    commit          text NOT NULL,
    published_by    text NOT NULL DEFAULT '',
    published_at    timestamptz,
    -- What was submitted, with every recipe file as it then was: zstd JSON.
    request         bytea NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE jobs (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sweep_id   bigint NOT NULL REFERENCES sweeps,
    config     text NOT NULL,
    recipe     text NOT NULL,
    arm        text NOT NULL,
    purpose    text NOT NULL,
    point      jsonb NOT NULL,
    needs      jsonb NOT NULL,
    placement  jsonb NOT NULL,
    traits     text NOT NULL,
    runner     text NOT NULL GENERATED ALWAYS AS (point ->> 'runner') STORED,
    image      text NOT NULL GENERATED ALWAYS AS (point ->> 'image') STORED,
    conc       int NOT NULL GENERATED ALWAYS AS ((point ->> 'conc')::int) STORED,
    state      text NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')),
    reason     text NOT NULL DEFAULT '',
    -- Failed by a verdict on its arm, not by its own attempts.
    blocked    boolean NOT NULL DEFAULT false,
    -- The others wait for a canary, and a failure cancels its family, if it has
    -- one. Halted says that this job's end has had those effects.
    canary     boolean NOT NULL,
    waits      boolean NOT NULL,
    family     text NOT NULL,
    halted     boolean NOT NULL DEFAULT false,
    reuses     jsonb,
    -- The queue's order: retries, then priority, then turn.
    retry      boolean NOT NULL DEFAULT false,
    priority   float8 NOT NULL,
    turn       bigint NOT NULL,
    not_before timestamptz,
    queued_at  timestamptz NOT NULL DEFAULT now(),
    ended_at   timestamptz
);
CREATE INDEX jobs_by_sweep ON jobs (sweep_id, id);
CREATE INDEX jobs_by_arm ON jobs (arm, state);
CREATE INDEX jobs_queue ON jobs (runner, traits, retry DESC, priority DESC, turn, id) WHERE state = 'queued';
CREATE INDEX jobs_halting ON jobs (id)
    WHERE NOT halted AND (canary AND state IN ('succeeded', 'failed', 'cancelled') OR family <> '' AND state = 'failed');
CREATE INDEX jobs_proven ON jobs (runner, traits, ended_at DESC) WHERE state = 'succeeded';
CREATE INDEX jobs_proven_images ON jobs (image, runner) WHERE state = 'succeeded';

CREATE TABLE pools (
    name          text PRIMARY KEY,
    status        jsonb NOT NULL DEFAULT '{}',
    reference_job bigint REFERENCES jobs
);

CREATE TABLE nodes (
    name           text PRIMARY KEY,
    pool           text NOT NULL REFERENCES pools,
    labels         text[] NOT NULL,
    instance       text NOT NULL,
    facts          json NOT NULL,
    standing       jsonb NOT NULL DEFAULT '{}',
    online         boolean NOT NULL,
    last_heartbeat timestamptz NOT NULL
);
CREATE INDEX nodes_by_pool ON nodes (pool);

CREATE TABLE attempts (
    id         uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    seq        bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    job_id     bigint NOT NULL REFERENCES jobs,
    node       text NOT NULL REFERENCES nodes,
    purpose    text NOT NULL,
    state      text NOT NULL DEFAULT 'assigned'
               CHECK (state IN ('assigned', 'running', 'lost', 'succeeded', 'failed', 'cancelled', 'withdrawn')),
    open       boolean NOT NULL DEFAULT true,
    -- Its job was cancelled, or got a result elsewhere.
    unwanted   boolean NOT NULL DEFAULT false,
    token      text,
    plan       json,
    simulated  boolean NOT NULL DEFAULT false,
    stages     jsonb NOT NULL DEFAULT '[]',
    progress   json,
    failure    json,
    class      text NOT NULL DEFAULT '',
    action     text NOT NULL DEFAULT '',
    throughput float8 NOT NULL DEFAULT 0,
    refunded   boolean NOT NULL DEFAULT false,
    void       boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    ended_at   timestamptz
);
CREATE UNIQUE INDEX one_open_attempt_per_node ON attempts (node) WHERE open;
CREATE INDEX attempts_by_job ON attempts (job_id);
CREATE INDEX attempts_by_node ON attempts (node, seq DESC);
CREATE INDEX attempts_by_end ON attempts (ended_at);
CREATE INDEX attempts_references ON attempts (node, seq DESC) WHERE purpose = 'reference';

-- Running totals of ended attempts, so that nothing has to scan them all.
CREATE TABLE tallies (
    node     text NOT NULL REFERENCES nodes,
    traits   text NOT NULL,
    class    text NOT NULL, -- empty for a pass
    attempts bigint NOT NULL,
    seconds  float8 NOT NULL,
    PRIMARY KEY (node, traits, class)
);

CREATE TABLE results (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- That of another job, if the result is reused.
    attempt_id uuid NOT NULL REFERENCES attempts,
    job_id     bigint NOT NULL REFERENCES jobs,
    accepted   boolean NOT NULL,
    published  boolean NOT NULL DEFAULT false,
    provenance jsonb NOT NULL,
    point      jsonb NOT NULL,
    sandbox    text NOT NULL,
    summary    jsonb NOT NULL,
    warnings   text[] NOT NULL,
    metrics    json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (attempt_id, job_id)
);
CREATE UNIQUE INDEX one_accepted_result_per_job ON results (job_id) WHERE accepted;
CREATE INDEX results_by_job ON results (job_id);

CREATE TABLE files (
    attempt_id uuid NOT NULL REFERENCES attempts,
    name       text NOT NULL,
    size       bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (attempt_id, name)
);

CREATE TABLE chunks (
    attempt_id uuid NOT NULL,
    name       text NOT NULL,
    start      bigint NOT NULL,
    stop       bigint NOT NULL,
    data       bytea NOT NULL, -- zstd
    PRIMARY KEY (attempt_id, name, stop),
    FOREIGN KEY (attempt_id, name) REFERENCES files ON DELETE CASCADE
);

-- Every change of verdict on a node, arm, image or pool.
CREATE TABLE events (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at       timestamptz NOT NULL,
    pool     text NOT NULL,
    kind     text NOT NULL,
    subject  text NOT NULL,
    state    text NOT NULL,
    evidence text NOT NULL,
    attempts jsonb NOT NULL
);
CREATE INDEX events_by_subject ON events (subject, id DESC);

CREATE TABLE diagnoses (
    sweep_id bigint PRIMARY KEY REFERENCES sweeps,
    job_id   bigint NOT NULL REFERENCES jobs,
    suspect  text NOT NULL REFERENCES nodes,
    control  text NOT NULL REFERENCES nodes,
    trait    text NOT NULL
);

-- One row: the unbroken span in which some orchestrator could hear heartbeats.
CREATE TABLE hearing (
    since timestamptz NOT NULL,
    until timestamptz NOT NULL
);
INSERT INTO hearing VALUES (now(), now());
