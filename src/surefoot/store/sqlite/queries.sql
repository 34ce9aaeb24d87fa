-- Each query follows its name. {run} and {item} stand for the columns of RunInfo and Item, and {rows} for
-- a list of VALUES.

-- name: run
SELECT {run} FROM runs WHERE tenant = ? AND id = ?;

-- name: runs
SELECT {run} FROM runs
WHERE +tenant = :tenant AND (:status IS NULL OR status = :status) AND (:agent IS NULL OR agent = :agent)
ORDER BY rowid DESC LIMIT :limit;

-- name: session_runs
SELECT {run} FROM runs
WHERE tenant = :tenant AND session = :session AND position IS NOT NULL
  AND (:status IS NULL OR status = :status) AND (:agent IS NULL OR agent = :agent)
ORDER BY position DESC LIMIT :limit;

-- name: last_in_session
SELECT position, user, id FROM runs WHERE tenant = ? AND session = ? AND position IS NOT NULL
ORDER BY position DESC LIMIT 1;

-- name: in_line
SELECT {run} FROM runs INDEXED BY runs_line
WHERE tenant = ? AND session = ? AND position IS NOT NULL AND status IN ('queued', 'running', 'waiting')
ORDER BY position LIMIT ?;

-- name: schedule
SELECT owner, wake_at, children, due_at, outside FROM runs WHERE tenant = ? AND id = ?;

-- name: insert_run
INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?, NULL, ?, ?, NULL, NULL, NULL, ?, NULL, NULL, ?, NULL);

-- name: is_erased
SELECT 1 FROM runs WHERE tenant = ? AND id = ? AND erased;

-- name: heads
SELECT json_group_array(json_array(lease.key, events.seq, hex(events.link)))
FROM json_each(?) AS lease
CROSS JOIN runs ON runs.tenant = json_extract(lease.value, '$[0]')
    AND runs.id = json_extract(lease.value, '$[1]') AND runs.token = json_extract(lease.value, '$[2]')
CROSS JOIN events ON events.rowid = (
    SELECT rowid FROM events WHERE tenant = runs.tenant AND run = runs.id ORDER BY seq DESC LIMIT 1);

-- name: insert_events
INSERT INTO events VALUES {rows};

-- name: insert_calls
INSERT INTO calls VALUES {rows};

-- name: has_signals
SELECT 1 FROM signals WHERE tenant = ? AND run = ? LIMIT 1;

-- name: release
UPDATE runs SET owner = NULL, token = 0, seq = ?, status = coalesce(?, status), wake_at = ?, children = ?,
    due_at = ?, outside = ?, released_at = ?
WHERE tenant = ? AND id = ? RETURNING session, position;

-- name: spent
UPDATE runs SET cost = ?, seconds = ? WHERE tenant = ? AND id = ?;

-- name: variant_runs
SELECT variant, status, cost, seconds FROM runs
WHERE tenant = ? AND agent = ? AND created_at >= ? AND variant IS NOT NULL ORDER BY created_at DESC LIMIT 100000;

-- name: keyed
SELECT {run} FROM runs WHERE tenant = ? AND key = ? AND (created_at > ? OR status IN ('queued', 'running', 'waiting'))
ORDER BY created_at DESC LIMIT 1;

-- name: surrender
UPDATE runs SET owner = '', token = 0, wake_at = ? WHERE tenant = ? AND id = ? AND token = ?;

-- name: wake
UPDATE runs SET wake_at = coalesce(wake_at, :now), due_at = NULL,
    status = CASE WHEN status = 'waiting' OR status = :reopen THEN 'running' ELSE status END
WHERE tenant = :tenant AND id = :run;

-- name: claimable
SELECT owner, {run} FROM runs INDEXED BY runs_awake
WHERE owner IS :owner AND wake_at IS NOT NULL AND (owner != '' OR wake_at <= :now) AND (
    (:anywhere AND agent IN (SELECT value FROM json_each(:agents)))
    OR (tenant || char(31) || root IN (SELECT value FROM json_each(:roots)) AND (
        agent IN (SELECT value FROM json_each(:agents))
        OR EXISTS (SELECT 1 FROM signals WHERE signals.tenant = runs.tenant AND signals.run = runs.id))))
ORDER BY wake_at LIMIT :limit;

-- name: due
SELECT NULL, {run} FROM runs INDEXED BY runs_due
WHERE due_at IS NOT NULL AND due_at <= :now AND agent IN (SELECT value FROM json_each(:agents))
    AND (:anywhere OR tenant || char(31) || root IN (SELECT value FROM json_each(:roots)))
ORDER BY due_at LIMIT :limit;

-- name: take
UPDATE runs SET owner = ?, token = ?, wake_at = coalesce(wake_at, due_at), due_at = NULL,
    status = CASE WHEN status = 'waiting' THEN 'running' ELSE status END
WHERE tenant = ? AND id = ?;

-- name: heartbeat
INSERT OR REPLACE INTO workers VALUES (?, ?);

-- name: other_workers
SELECT id, expires_at FROM workers WHERE id != ?;

-- name: owns_any
SELECT 1 FROM runs WHERE owner = ? AND wake_at IS NOT NULL LIMIT 1;

-- name: forget_idle_workers
DELETE FROM workers WHERE (id = ? OR expires_at < ?)
    AND NOT EXISTS (SELECT 1 FROM runs WHERE owner = workers.id AND wake_at IS NOT NULL);

-- name: insert_signal
INSERT INTO signals (tenant, run, payload) VALUES (?, ?, ?);

-- name: consume_signal
DELETE FROM signals WHERE tenant = ? AND run = ? AND id = ?;

-- name: run_signals
SELECT id, tenant, run, payload FROM signals WHERE tenant = ? AND run = ? ORDER BY id;

-- name: worker_signals
SELECT signals.id, signals.tenant, run, payload
FROM signals CROSS JOIN runs ON runs.tenant = signals.tenant AND runs.id = signals.run
WHERE owner = ? ORDER BY signals.id;

-- name: insert_item
INSERT INTO inbox VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL);

-- name: close_item
UPDATE inbox SET verdict = ?, decided_by = ? WHERE tenant = ? AND id = ? AND verdict IS NULL;

-- name: item
SELECT {item} FROM inbox WHERE tenant = ? AND id = ?;

-- name: open_items
SELECT {item} FROM inbox INDEXED BY inbox_open
WHERE tenant = ? AND verdict IS NULL AND coalesce(expires_at > ?, 1) ORDER BY rowid;

-- name: root_items
SELECT {item} FROM inbox WHERE tenant = ? AND root = ? AND verdict IS NULL AND coalesce(expires_at > ?, 1)
ORDER BY rowid;

-- name: session_doubts
SELECT {item} FROM inbox WHERE tenant = ? AND session = ? AND kind = 'doubt'
    AND (SELECT status FROM runs WHERE runs.tenant = inbox.tenant AND runs.id = inbox.run) != 'completed'
ORDER BY rowid;

-- name: has_blob
SELECT 1 FROM blobs WHERE tenant = ? AND user = ? AND digest = ?;

-- name: insert_blob
INSERT INTO blobs VALUES (?, ?, ?, ?, ?);

-- name: use_blob
INSERT OR IGNORE INTO blob_uses VALUES (?, ?, ?);

-- name: blob
SELECT data FROM blobs WHERE tenant = ? AND user = ? AND digest = ?;

-- name: put_snapshot
INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?, ?);

-- name: drop_snapshot
DELETE FROM snapshots WHERE tenant = ? AND run = ?;

-- name: snapshot
SELECT seq, signature, data FROM snapshots WHERE tenant = ? AND run = ?;

-- name: records
SELECT seq, kind, at, payload FROM events WHERE tenant = ? AND run = ? AND seq > ? ORDER BY seq LIMIT ?;

-- name: history
SELECT runs.id, events.seq, kind, at, payload
FROM runs CROSS JOIN events ON events.tenant = runs.tenant AND events.run = runs.id
WHERE runs.tenant = ? AND session = ? AND position > ? AND position < ? ORDER BY position, events.seq;

-- name: chain
SELECT seq, CAST(kind AS TEXT), CAST(at AS REAL), CAST(payload AS BLOB), CAST(salt AS BLOB), CAST(link AS BLOB)
FROM events WHERE tenant = ? AND run = ? ORDER BY seq;

-- name: key_id
SELECT key_id FROM runs WHERE tenant = ? AND id = ?;

-- name: calls
SELECT run, step, tool, status, error_code, started_at, ended_at FROM calls WHERE tenant = ? AND run = ?
ORDER BY ended_at;

-- name: earlier_calls
SELECT run, step, tool, status, error_code, started_at, ended_at
FROM (SELECT id FROM runs WHERE +tenant = :tenant
        AND rowid < (SELECT rowid FROM runs WHERE tenant = :tenant AND id = :run) ORDER BY rowid DESC LIMIT 1000) AS earlier
CROSS JOIN calls ON calls.tenant = :tenant AND calls.run = earlier.id
WHERE tool IN (SELECT value FROM json_each(:tools)) LIMIT 100000;

-- name: take_key
INSERT OR IGNORE INTO business_keys VALUES (?, ?, ?, ?);

-- name: free_keys
DELETE FROM business_keys WHERE tenant = ? AND run = ? AND step = ?;

-- name: key_holder
SELECT run, step, CASE
    WHEN EXISTS (SELECT 1 FROM calls WHERE (tenant, run, step) = (held.tenant, held.run, held.step))
        OR EXISTS (SELECT 1 FROM runs WHERE (tenant, id) = (held.tenant, held.run) AND erased)
        OR EXISTS (SELECT 1 FROM pruned WHERE (tenant, run) = (held.tenant, held.run)) THEN 'done'
    WHEN EXISTS (SELECT 1 FROM inbox INDEXED BY inbox_runs
        WHERE (tenant, run, step) = (held.tenant, held.run, held.step) AND verdict IS NULL) THEN 'in_doubt'
    ELSE 'under_way' END
FROM business_keys AS held WHERE tenant = ? AND address = ?;

-- name: put_last_good
INSERT OR REPLACE INTO last_good VALUES (?, ?, ?, ?);

-- name: last_good
SELECT seq, kind, at, payload FROM last_good JOIN events USING (tenant, run, seq) WHERE tenant = ? AND address = ?;

-- name: family
SELECT {run} FROM runs WHERE rowid IN (
    SELECT rowid FROM runs WHERE tenant = :tenant AND id = :first
    UNION ALL SELECT rowid FROM runs WHERE tenant = :tenant AND family = :first)
ORDER BY rowid;

-- name: forks
SELECT {run} FROM runs WHERE tenant = ? AND forked_from = ?;

-- name: unfinished
SELECT {run} FROM runs WHERE (tenant, id) > (?, ?) AND status IN ('queued', 'running', 'waiting')
ORDER BY tenant, id LIMIT ?;

-- name: name_snapshot
INSERT INTO named_snapshots VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET seq = seq RETURNING seq;

-- name: named_snapshots
SELECT name, seq FROM named_snapshots WHERE tenant = ? AND run = ? ORDER BY seq;

-- name: fired
INSERT INTO schedules VALUES (:tenant, :id, :at)
ON CONFLICT DO UPDATE SET fired_until = CASE WHEN :advance THEN max(fired_until, :at) ELSE fired_until END
RETURNING fired_until;

-- name: pruned
SELECT seq, link, at, signature FROM pruned WHERE tenant = ? AND run = ?;

-- name: old_roots
SELECT tenant, id FROM runs
WHERE (tenant, id) > (:tenant, :run) AND parent IS NULL AND released_at < :before
    AND status NOT IN ('queued', 'running', 'waiting')
    AND coalesce(position, 1) = 1 -- a session goes whole, so its first run speaks for it
ORDER BY tenant, id LIMIT :limit;

-- name: ties
SELECT session, coalesce(family, id), parent IS NULL,
    status NOT IN ('queued', 'running', 'waiting') AND wake_at IS NULL AND released_at < :before
    AND (key IS NULL OR created_at < :keys_before)
    AND NOT EXISTS (
        SELECT 1 FROM inbox INDEXED BY inbox_runs WHERE tenant = :tenant AND run = :run AND verdict IS NULL)
FROM runs WHERE tenant = :tenant AND id = :run;

-- name: session_members
SELECT id FROM runs WHERE tenant = ? AND session = ? AND position IS NOT NULL ORDER BY position;

-- name: relatives
SELECT id FROM runs WHERE tenant = :tenant AND root = :run AND parent IS NOT NULL
UNION ALL SELECT id FROM runs WHERE tenant = :tenant AND family = :first
UNION ALL SELECT :first;

-- name: head
SELECT seq, link FROM events WHERE tenant = ? AND run = ? ORDER BY seq DESC LIMIT 1;

-- name: insert_pruned
INSERT INTO pruned VALUES (?, ?, ?, ?, ?, ?);

-- name: drop_rows
DELETE FROM {table} WHERE tenant = ? AND run = ?;

-- name: drop_blob_uses
DELETE FROM blob_uses WHERE tenant = ? AND run = ? RETURNING digest;

-- name: drop_run
DELETE FROM runs WHERE tenant = ? AND id = ? RETURNING coalesce(user, '');

-- name: drop_unused_blob
DELETE FROM blobs WHERE tenant = :tenant AND user = :user AND digest = :digest AND NOT shared AND NOT EXISTS (
    SELECT 1 FROM blob_uses AS uses JOIN runs ON runs.tenant = uses.tenant AND runs.id = uses.run
    WHERE uses.tenant = :tenant AND uses.digest = :digest AND coalesce(runs.user, '') = :user);
