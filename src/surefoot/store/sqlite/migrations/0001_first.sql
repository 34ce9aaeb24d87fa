CREATE TABLE runs (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    user TEXT,
    session TEXT,
    position INTEGER,           -- in the session; a child has none
    parent TEXT,
    root TEXT NOT NULL,
    input_digest TEXT NOT NULL,
    status TEXT NOT NULL,
    seq INTEGER NOT NULL,       -- the last event at the last release
    created_at REAL NOT NULL,
    key_id TEXT NOT NULL,       -- which key signs the chain
    owner TEXT,                 -- a worker; '' for one that gave up after a failed append
    token INTEGER NOT NULL,
    wake_at REAL,               -- when it can be claimed; null while it is at rest
    children TEXT,              -- the runs that it waits for, as JSON
    family TEXT,                -- the run that a fork, rewind or undo descends from
    forked_from TEXT,           -- the session whose history a fork has
    due_at REAL,                -- its next timer, while it has no owner
    outside INTEGER,            -- it waits for a person or a signal
    released_at REAL,
    variant TEXT,               -- of its planner; only then are the next two kept
    cost REAL,
    seconds REAL,
    key TEXT,                   -- a digest, such as of a plan's id
    erased INTEGER,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX runs_variants ON runs (tenant, agent, created_at) WHERE variant IS NOT NULL;
CREATE INDEX runs_keys ON runs (tenant, key, created_at) WHERE key IS NOT NULL;
CREATE INDEX runs_users ON runs (tenant, user) WHERE user IS NOT NULL;
CREATE INDEX runs_due ON runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX runs_family ON runs (tenant, family) WHERE family IS NOT NULL;
CREATE INDEX runs_forks ON runs (tenant, forked_from) WHERE forked_from IS NOT NULL;
CREATE INDEX runs_children ON runs (tenant, root) WHERE parent IS NOT NULL;
CREATE INDEX runs_awake ON runs (owner, wake_at) WHERE wake_at IS NOT NULL;
CREATE UNIQUE INDEX runs_session ON runs (tenant, session, position) WHERE position IS NOT NULL;
CREATE INDEX runs_line ON runs (tenant, session, position)
    WHERE position IS NOT NULL AND status IN ('queued', 'running', 'waiting');

CREATE TABLE events (
    tenant TEXT NOT NULL,
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    at REAL NOT NULL,
    payload BLOB,               -- JSON, zstd-compressed where long; null once erased
    salt BLOB NOT NULL,         -- once erased, the salted digest
    link BLOB NOT NULL,
    PRIMARY KEY (tenant, run, seq)
);

CREATE TABLE calls (
    tenant TEXT NOT NULL,
    run TEXT NOT NULL,
    step TEXT NOT NULL,
    tool TEXT NOT NULL,
    status TEXT NOT NULL,
    error_code TEXT,
    started_at REAL NOT NULL,
    ended_at REAL NOT NULL,
    PRIMARY KEY (tenant, run, step)
) WITHOUT ROWID;

CREATE TABLE business_keys (
    tenant TEXT NOT NULL,
    address TEXT NOT NULL,      -- a digest of the tool and the key
    run TEXT NOT NULL,
    step TEXT NOT NULL,
    PRIMARY KEY (tenant, address)
) WITHOUT ROWID;
CREATE INDEX business_keys_held ON business_keys (tenant, run, step);

CREATE TABLE last_good (
    tenant TEXT NOT NULL,
    address TEXT NOT NULL,      -- a digest of the agent, tool, caller and arguments
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (tenant, address)
) WITHOUT ROWID;
CREATE INDEX last_good_runs ON last_good (tenant, run);

CREATE TABLE inbox (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    run TEXT NOT NULL,
    step TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments BLOB NOT NULL,
    detail BLOB NOT NULL,
    agent TEXT NOT NULL,
    user TEXT,
    session TEXT,
    root TEXT NOT NULL,
    opened_at REAL NOT NULL,
    name TEXT NOT NULL,
    schema BLOB NOT NULL,
    decider TEXT NOT NULL,
    expires_at REAL,
    verdict TEXT,
    decided_by TEXT,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX inbox_open ON inbox (tenant, root) WHERE verdict IS NULL;
CREATE INDEX inbox_runs ON inbox (tenant, run);
CREATE INDEX inbox_doubts ON inbox (tenant, session) WHERE kind = 'doubt';

CREATE TABLE signals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    run TEXT NOT NULL,
    payload BLOB NOT NULL
);
CREATE INDEX signals_run ON signals (tenant, run);

CREATE TABLE blobs (
    tenant TEXT NOT NULL,
    user TEXT NOT NULL,         -- '' for none
    digest TEXT NOT NULL,
    shared INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (tenant, user, digest)
);

CREATE TABLE blob_uses (
    tenant TEXT NOT NULL,
    run TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (tenant, run, digest)
) WITHOUT ROWID;
CREATE INDEX blob_users ON blob_uses (tenant, digest);

CREATE TABLE snapshots (
    tenant TEXT NOT NULL,
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    signature BLOB NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (tenant, run)
);

CREATE TABLE named_snapshots (
    tenant TEXT NOT NULL,
    run TEXT NOT NULL,
    name TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (tenant, run, name)
) WITHOUT ROWID;

CREATE TABLE schedules (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    fired_until REAL NOT NULL,
    PRIMARY KEY (tenant, id)
) WITHOUT ROWID;

CREATE TABLE memories (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    space TEXT NOT NULL,
    id TEXT NOT NULL,
    version INTEGER NOT NULL,   -- of its space, when it last changed
    user TEXT,
    run TEXT,                   -- the run that it is pruned with
    key TEXT,                   -- a digest; null once it no longer stands
    at REAL NOT NULL,
    memo BLOB,                  -- JSON; null once forgotten
    superseded_by TEXT,
    embedder TEXT NOT NULL,
    vector BLOB
);
CREATE UNIQUE INDEX memories_ids ON memories (tenant, space, id);
CREATE INDEX memories_changes ON memories (tenant, space, version);
CREATE INDEX memories_keys ON memories (tenant, space, key) WHERE key IS NOT NULL;
CREATE INDEX memories_users ON memories (tenant, user) WHERE user IS NOT NULL;
CREATE INDEX memories_runs ON memories (tenant, run) WHERE run IS NOT NULL;

CREATE TABLE memory_spaces (
    tenant TEXT NOT NULL,
    space TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, space)
) WITHOUT ROWID;

-- What is left of a pruned run: the head of its chain, signed.
CREATE TABLE pruned (
    tenant TEXT NOT NULL,
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    link BLOB NOT NULL,
    at REAL NOT NULL,
    signature BLOB NOT NULL,
    PRIMARY KEY (tenant, run)
) WITHOUT ROWID;

-- A worker serves every tenant, so this is the one table without one.
CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    expires_at REAL NOT NULL
) WITHOUT ROWID;
