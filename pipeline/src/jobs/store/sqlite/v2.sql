-- Migrates a job store from format 1 to format 2.
ALTER TABLE jobs ADD COLUMN grace INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN is_alone INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN is_cancelled INTEGER NOT NULL DEFAULT 0;
-- Version 1 knew a cancelled job only by the text of its error. The test `state != 2` lets SQLite use jobs_by_state.
UPDATE jobs SET is_cancelled = 1
WHERE state != 2 AND state = 4 AND (SELECT error FROM outcomes WHERE outcomes.id = jobs.id) = 'cancelled';

-- One row, with the fields of `GapDetector`.
CREATE TABLE gaps (seen_at INTEGER NOT NULL, leases_end_at INTEGER NOT NULL, resumed_at INTEGER NOT NULL) STRICT;
INSERT INTO gaps VALUES (0, 0, 0);

-- The fields of `Consumer`, by job type.
CREATE TABLE consumers (
    type TEXT PRIMARY KEY,
    token INTEGER NOT NULL,
    state_id INTEGER NOT NULL,
    workflow TEXT NOT NULL,
    renewed_at INTEGER NOT NULL,
    until INTEGER NOT NULL,
    grace INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- How often each call of a job has been undone. `call` is a `CallKey`.
CREATE TABLE undo_counts (id INTEGER, call TEXT, count INTEGER NOT NULL, PRIMARY KEY (id, call)) STRICT, WITHOUT ROWID;
