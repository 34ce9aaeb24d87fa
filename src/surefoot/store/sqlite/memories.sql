-- name: space_versions
SELECT space, epoch, version FROM json_each(?2) AS asked
CROSS JOIN memory_spaces ON tenant = ?1 AND space = asked.value;

-- name: next_version
INSERT INTO memory_spaces VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET version = version + 1 RETURNING version;

-- name: renew_space
UPDATE memory_spaces SET epoch = ? WHERE tenant = ? AND space = ?;

-- name: drop_empty_space
DELETE FROM memory_spaces WHERE tenant = :tenant AND space = :space
    AND NOT EXISTS (SELECT 1 FROM memories WHERE tenant = :tenant AND space = :space);

-- name: changed_memories
SELECT seq, version, memo, superseded_by, iif(embedder = ?, vector, NULL) FROM memories
WHERE tenant = ? AND space = ? AND version > ? ORDER BY version LIMIT ?;

-- name: has_memory
SELECT seq, memo IS NOT NULL FROM memories WHERE tenant = ? AND space = ? AND id = ?;

-- name: rival_memories
SELECT seq, id, at, iif(json_extract(CAST(memo AS TEXT), '$.kind') = 'note', key, NULL) FROM memories
WHERE superseded_by IS NULL AND memo IS NOT NULL AND seq IN (
    SELECT seq FROM memories WHERE tenant = :tenant AND space = :space AND key = :key
    UNION ALL SELECT seq FROM json_each(:ids) AS asked
    CROSS JOIN memories ON tenant = :tenant AND space = :space AND memories.id = asked.value)
ORDER BY at;

-- name: supersede_memory
UPDATE memories SET superseded_by = ?, version = ?, key = NULL, vector = NULL WHERE seq = ?;

-- name: insert_memory
INSERT INTO memories VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '', NULL);

-- name: trim_memories
DELETE FROM memories WHERE tenant = ? AND space = ? AND version <= ?;

-- name: forget_memory
UPDATE memories SET memo = NULL, key = NULL, vector = NULL, version = ? WHERE seq = ?;

-- name: put_vector
UPDATE memories SET embedder = ?, vector = ?
WHERE tenant = ? AND space = ? AND id = ? AND memo IS NOT NULL AND superseded_by IS NULL;

-- name: drop_user_memories
DELETE FROM memories WHERE tenant = ? AND user = ? RETURNING space, memo IS NOT NULL AND run IS NULL;

-- name: drop_run_memories
DELETE FROM memories WHERE tenant = ? AND run = ? RETURNING space, 1;

-- name: user_doubts
SELECT id FROM inbox INDEXED BY inbox_open WHERE tenant = ? AND verdict IS NULL AND user = ? AND kind = 'doubt';

-- name: user_live_runs
SELECT id FROM runs WHERE tenant = ? AND user = ?
    AND (status IN ('queued', 'running', 'waiting') OR wake_at IS NOT NULL)
ORDER BY rowid DESC;

-- name: erase_runs
UPDATE runs SET erased = 1, user = NULL, session = NULL, position = NULL, forked_from = NULL, input_digest = ''
WHERE tenant = ? AND user = ? RETURNING id;

-- name: payloads
SELECT rowid, salt, payload FROM events WHERE tenant = ? AND run = ? AND payload IS NOT NULL;

-- name: erase_payload
UPDATE events SET payload = NULL, salt = ? WHERE rowid = ?;

-- name: drop_user_blobs
DELETE FROM blobs WHERE tenant = ? AND user = ?;

-- name: unname_decider
UPDATE inbox SET decided_by = NULL WHERE tenant = ? AND decided_by = ?;
