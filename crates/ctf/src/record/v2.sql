-- `playbook` or `model` for `ctf run`. Null when an agent or a person plays.
ALTER TABLE runs ADD COLUMN solver TEXT;
ALTER TABLE runs ADD COLUMN model TEXT;
-- JSON.
ALTER TABLE runs ADD COLUMN budgets TEXT;
-- The flags of local services are derived from it, so they are the same when the run is resumed.
ALTER TABLE runs ADD COLUMN seed TEXT;

-- The challenges of a run. Whether one is solved is for `verdicts` to say.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    challenge TEXT NOT NULL,
    name TEXT NOT NULL,
    domain TEXT,
    state TEXT NOT NULL,
    reason TEXT,
    -- JSON, both.
    criteria TEXT,
    race TEXT,
    UNIQUE (run, challenge)
) STRICT;

-- A solver's attempts, each in a session of its own.
CREATE TABLE tries (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    challenge TEXT NOT NULL,
    session TEXT NOT NULL,
    solver TEXT NOT NULL,
    hypothesis TEXT,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    outcome TEXT NOT NULL DEFAULT 'running',
    reason TEXT,
    UNIQUE (run, session)
) STRICT;

-- The journal. The long columns come last, so that sums need not read them.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    challenge TEXT,
    session TEXT,
    tool TEXT,
    status TEXT,
    waiting_us INTEGER NOT NULL DEFAULT 0,
    working_us INTEGER NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    arguments TEXT,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run);

CREATE TRIGGER journal_candidates AFTER INSERT ON candidates BEGIN
    INSERT INTO events (run, at, kind, challenge, session, tool, status, text)
    VALUES (new.run, new.found_at, 'candidate', new.challenge, new.session, new.tool,
            iif(new.reason IS NULL, 'verified', 'dropped'), new.flag || coalesce(': ' || new.reason, ''));
END;

CREATE INDEX candidates_by_flag ON candidates (run, challenge, flag);
CREATE TRIGGER journal_verdicts AFTER INSERT ON verdicts BEGIN
    INSERT INTO events (run, at, kind, challenge, session, status, text)
    VALUES (new.run, new.given_at, 'verdict', new.challenge,
            (SELECT session FROM candidates WHERE run = new.run AND challenge = new.challenge AND flag = new.flag
             ORDER BY id DESC LIMIT 1),
            new.status, new.flag || coalesce(': ' || new.reason, iif(new.from_record, ': from the record', '')));
END;
