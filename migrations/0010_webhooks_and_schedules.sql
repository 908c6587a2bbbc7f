-- +goose Up

CREATE TABLE webhooks (
    name       text PRIMARY KEY,
    -- The URL is a secret too, since for Slack it is the only credential.
    url        text NOT NULL,
    secret     text NOT NULL,
    origin     text NOT NULL,
    format     text NOT NULL,
    events     text[] NOT NULL,
    threshold  float8 NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- One notification on its way to one webhook.
CREATE TABLE deliveries (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    webhook      text NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    message_id   uuid NOT NULL DEFAULT gen_random_uuid(),
    notification json NOT NULL,
    state        text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'delivered', 'abandoned')),
    tries        int NOT NULL DEFAULT 0,
    -- When the next try is due. A sender leases the row by moving this ahead.
    due_at       timestamptz NOT NULL DEFAULT now(),
    error        text NOT NULL DEFAULT '',
    created_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX deliveries_by_webhook ON deliveries (webhook, id);
CREATE INDEX deliveries_due ON deliveries (webhook, due_at) WHERE state = 'pending';

-- Ids can commit out of order, so each event says whether it has been announced. Earlier ones count as announced.
ALTER TABLE events ADD announced boolean NOT NULL DEFAULT true;
ALTER TABLE events ALTER announced SET DEFAULT false;
CREATE INDEX events_unannounced ON events (id) WHERE NOT announced;

-- The sweeps whose end is still to be announced. A sweep is listed when it is submitted, and again by each
-- transaction that changes one of its ended jobs. Each transaction has its own row, so none waits for another,
-- and an announcement removes only the changes that it has seen.
CREATE TABLE unannounced_sweeps (
    sweep_id bigint NOT NULL,
    change   bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint,
    PRIMARY KEY (sweep_id, change)
);
INSERT INTO unannounced_sweeps SELECT DISTINCT sweep_id FROM jobs WHERE state IN ('queued', 'running');

-- +goose StatementBegin
CREATE FUNCTION list_new_sweep() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO unannounced_sweeps VALUES (NEW.id);
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION list_reopened_sweep() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO unannounced_sweeps VALUES (NEW.sweep_id) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER submitted AFTER INSERT ON sweeps FOR EACH ROW EXECUTE FUNCTION list_new_sweep();
CREATE TRIGGER reopened AFTER UPDATE OF state ON jobs FOR EACH ROW
    WHEN (OLD.ended_at IS NOT NULL AND OLD.state <> NEW.state) EXECUTE FUNCTION list_reopened_sweep();

CREATE TABLE schedules (
    name         text PRIMARY KEY,
    cron         text NOT NULL,
    zone         text NOT NULL,
    description  text NOT NULL,
    request      bytea NOT NULL, -- zstd JSON
    owner        text NOT NULL,
    -- The owner is the name of a token, and the schedule runs only while a live token has that name.
    needs_token  boolean NOT NULL,
    next_at      timestamptz,    -- null while the schedule is paused
    last_sweep   bigint REFERENCES sweeps,
    last_at      timestamptz,
    last_outcome text NOT NULL DEFAULT '',
    created_at   timestamptz NOT NULL DEFAULT now()
);
