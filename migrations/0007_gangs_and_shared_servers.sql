-- +goose Up

-- The jobs of one sweep that have the same key here can share one launch of their server.
ALTER TABLE jobs ADD server text NOT NULL DEFAULT '';
CREATE INDEX jobs_by_server ON jobs (sweep_id, server) WHERE server <> '';

-- A gang is one try of a multi-node job. Its members are attempts, one on each host.
CREATE TABLE gangs (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    phase       text NOT NULL DEFAULT 'preparing' CHECK (phase IN ('preparing', 'checking', 'released', 'stopping', 'ended')),
    -- The hosts as they were when the gang was placed, so that every member's plan has the same addresses.
    hosts       json NOT NULL,
    head        int NOT NULL,
    secret      text NOT NULL DEFAULT gen_random_uuid(),
    verdict     json,
    created_at  timestamptz NOT NULL DEFAULT now(),
    released_at timestamptz,
    ended_at    timestamptz
);
CREATE INDEX gangs_underway ON gangs (id) WHERE phase <> 'ended';

ALTER TABLE attempts
    -- The shared server that the attempt may yet run further loads on, and the number of its present load.
    ADD serves  text NOT NULL DEFAULT '',
    ADD load    int NOT NULL DEFAULT 0,
    -- An attempt's row describes its latest load. Each earlier load is kept as a
    -- closed row that is part of it, and that goes by its id.
    ADD part_of uuid REFERENCES attempts,
    -- When the attempt is expected to free its node.
    ADD due     timestamptz,
    ADD gang    bigint REFERENCES gangs,
    ADD member  jsonb,
    ADD status  json,
    -- One member stands for its gang among the job's tries, and the others follow.
    ADD follows boolean NOT NULL DEFAULT false,
    -- How much of a failure is held against this node. It is less than 1 if a gang's verdict names no member.
    ADD share   float8 NOT NULL DEFAULT 1;
CREATE INDEX attempts_serving ON attempts (serves) WHERE serves <> '' AND open;
CREATE INDEX attempts_by_gang ON attempts (gang) WHERE gang IS NOT NULL;
CREATE INDEX attempts_by_whole ON attempts (part_of) WHERE part_of IS NOT NULL;

DROP TRIGGER changed ON attempts;
CREATE TRIGGER changed BEFORE INSERT OR UPDATE OF state, open, refunded, blamed, void, created_at, ended_at, serves ON attempts
    FOR EACH ROW EXECUTE FUNCTION note_change();
