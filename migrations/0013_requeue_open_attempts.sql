-- +goose Up

-- An agent of the last release cannot speak to this one, so nothing more will be heard of the attempts that are open.
-- Each is stopped as a drain would stop it, which costs its job no try and is held against no node. So is a member
-- that has failed in a gang with no verdict yet, since it may only have suffered from another's fault.
UPDATE gangs g SET phase = 'ended', ended_at = now(), verdict = CASE
        WHEN EXISTS (
            SELECT FROM attempts a
            WHERE a.gang = g.id AND a.part_of IS NULL AND (a.member ->> 'index')::int = g.head
                AND a.state = 'succeeded')
        THEN '{"cause": "passed", "evidence": "the load ended with a result"}'
        ELSE '{"cause": "cancelled", "evidence": "the orchestrator was upgraded"}' END::json
WHERE phase <> 'ended';

WITH unfinished AS (
    SELECT a.id, n.last_heartbeat, CASE
        WHEN a.state = 'assigned' THEN 'withdrawn'
        WHEN g.ended_at = now() AND g.verdict ->> 'cause' = 'passed' THEN 'succeeded'
        ELSE 'cancelled' END AS state
    FROM attempts a JOIN nodes n ON n.name = a.node LEFT JOIN gangs g ON g.id = a.gang
    WHERE a.open AND a.state IN ('assigned', 'running', 'lost')
        -- The time is that of the transaction, so these are the gangs that were ended above.
        OR g.ended_at = now() AND a.state IN ('failed', 'lost') AND a.part_of IS NULL)
UPDATE attempts a SET state = u.state, progress = NULL,
    reason = CASE u.state WHEN 'succeeded' THEN '' ELSE 'the orchestrator was upgraded' END,
    ended_at = coalesce(a.ended_at, greatest(a.created_at, u.last_heartbeat))
FROM unfinished u WHERE u.id = a.id;

UPDATE attempts SET open = false, serves = '', ended_at = coalesce(ended_at, now()) WHERE open;

UPDATE jobs SET state = 'queued', reason = '', retry = true, not_before = NULL, queued_at = now()
WHERE state = 'running';

-- A node gets no work until an agent of this release has spoken for it.
UPDATE nodes SET online = false WHERE online;

-- A launch on one host is no longer a gang. This holds for ended jobs too, which a retry or a probe may run again.
-- The gangs that they had stay as they were, so each member now has its own copy of its roles.
UPDATE attempts a SET member = a.member
    || jsonb_build_object('roles', j.needs -> 'gang' -> 'members' -> (a.member ->> 'index')::int -> 'roles')
FROM jobs j WHERE j.id = a.job_id AND a.member IS NOT NULL;
UPDATE jobs SET needs = needs - 'gang' WHERE jsonb_array_length(needs -> 'gang' -> 'members') = 1;

-- Every agent can do all that its protocol has, so features are no longer negotiated.
UPDATE jobs SET needs = needs - 'features' WHERE needs -> 'features' IS NOT NULL;
UPDATE nodes SET facts = (facts::jsonb - 'features')::json WHERE strpos(facts::text, '\u0000') = 0; -- jsonb has no NUL
