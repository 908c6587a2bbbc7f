-- +goose Up

-- Refunded says only that a failure no longer uses up a try, which a retry also
-- brings about. Blamed says that a verdict found the node at fault.
ALTER TABLE attempts ADD blamed boolean NOT NULL DEFAULT false;
UPDATE attempts SET blamed = true
WHERE refunded AND id::text IN (SELECT jsonb_array_elements_text(attempts) FROM events WHERE kind = 'node' AND state = 'quarantined');

DROP TRIGGER changed ON attempts;
CREATE TRIGGER changed BEFORE INSERT OR UPDATE OF state, open, refunded, blamed, void, created_at, ended_at ON attempts
    FOR EACH ROW EXECUTE FUNCTION note_change();

-- What the submitter was told, so that a repeated submission is told the same
-- without being checked again. Of an earlier sweep, only the recipes are known.
ALTER TABLE sweeps ADD report json NOT NULL DEFAULT '{}';
UPDATE sweeps SET report = (
    SELECT json_build_object('chosen_recipes', json_agg(json_build_object('config', config, 'recipe', recipe, 'points', points) ORDER BY first))
    FROM (SELECT config, recipe, count(*) AS points, min(id) AS first FROM jobs WHERE sweep_id = sweeps.id GROUP BY config, recipe) chosen)
WHERE idempotency_key IS NOT NULL;
