-- +goose Up

-- A series is the results of one point of one config over time, whatever their images and recipes.
CREATE TABLE series (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key       text NOT NULL UNIQUE,
    config    text NOT NULL,
    model     text NOT NULL, -- the model's prefix
    gpu       text NOT NULL,
    framework text NOT NULL,
    marks     text NOT NULL
);

-- The orchestrator files each result under its series in the background. Until then the series is 0.
ALTER TABLE results ADD series bigint NOT NULL DEFAULT 0;
CREATE INDEX results_by_series ON results (series, created_at, id) INCLUDE (accepted);
CREATE INDEX results_published ON results (series, created_at, id) INCLUDE (accepted) WHERE published;
CREATE INDEX results_by_image ON results ((point ->> 'image'), series, created_at, id) WHERE series <> 0;
