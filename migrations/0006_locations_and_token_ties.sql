-- +goose Up

-- Where the agent that holds the lease runs. It tells a restarted agent from a copy
-- of its work directory, and is empty for an agent that does not say.
ALTER TABLE nodes ADD location text NOT NULL DEFAULT '';

-- The pool that the token confines a node to, or empty for any. A launcher's confines its pilots.
ALTER TABLE tokens ADD pool text NOT NULL DEFAULT '';
-- The token that a pilot's was made with, and is revoked with.
ALTER TABLE tokens ADD parent_id bigint REFERENCES tokens;
CREATE INDEX live_tokens_by_scope ON tokens (scope) WHERE revoked_at IS NULL;
