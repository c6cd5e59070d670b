-- A state is its index in `State::ALL`: inactive, delayed, active, complete, failed.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    type TEXT NOT NULL,
    state INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    lost_leases INTEGER NOT NULL DEFAULT 0,
    progress INTEGER NOT NULL DEFAULT 0,
    token INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER NOT NULL,
    lines INTEGER NOT NULL DEFAULT 0,
    duration INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    promote_at INTEGER NOT NULL,
    started_at INTEGER NOT NULL DEFAULT 0,
    updated_at INTEGER NOT NULL,
    failed_at INTEGER NOT NULL DEFAULT 0,
    key TEXT
) STRICT;
CREATE INDEX jobs_ready ON jobs (type, priority) WHERE state = 0;
CREATE INDEX jobs_due ON jobs (due_at) WHERE due_at > 0;
-- Jobs are active only briefly, and few at a time. They are listed through jobs_by_type, which saves two writes a job.
CREATE INDEX jobs_by_state ON jobs (state) WHERE state != 2;
CREATE INDEX jobs_by_type ON jobs (type, state);
CREATE UNIQUE INDEX jobs_by_key ON jobs (type, key) WHERE key IS NOT NULL;

-- What can be large stands apart, so that a change of state does not rewrite it.
CREATE TABLE definitions (id INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;
CREATE TABLE outcomes (id INTEGER PRIMARY KEY, result TEXT, error TEXT) STRICT;
CREATE TABLE logs (id INTEGER, number INTEGER, line TEXT NOT NULL, PRIMARY KEY (id, number)) STRICT;

CREATE TABLE counts (type TEXT, state INTEGER, count INTEGER NOT NULL, PRIMARY KEY (type, state)) STRICT, WITHOUT ROWID;
CREATE TABLE totals (work_time INTEGER NOT NULL) STRICT;
INSERT INTO totals VALUES (0);
CREATE TABLE paused (type TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE TABLE schedules (name TEXT PRIMARY KEY, next_at INTEGER NOT NULL, json TEXT NOT NULL) STRICT;
CREATE TABLE events (last INTEGER PRIMARY KEY, at INTEGER NOT NULL, json TEXT NOT NULL) STRICT;
