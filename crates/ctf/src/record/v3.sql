-- Of a shard: the name that `--run` gave, its I and N, and as JSON the challenges of the whole sweep.
ALTER TABLE runs ADD COLUMN sweep TEXT;
ALTER TABLE runs ADD COLUMN shard INTEGER;
ALTER TABLE runs ADD COLUMN shards INTEGER;
ALTER TABLE runs ADD COLUMN roster TEXT;
-- A merged run is made anew from its parts, which are whole copies of the runs that were merged into it.
ALTER TABLE runs ADD COLUMN merged_at INTEGER;
ALTER TABLE runs ADD COLUMN part_of INTEGER REFERENCES runs;

-- The flags that a shard leaves for the merge to submit.
CREATE TABLE held (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    challenge TEXT NOT NULL,
    flag TEXT NOT NULL,
    ctfd_id INTEGER,
    -- The attempt that offered it, once that has ended.
    session TEXT,
    -- The shard knew it to be bound for CTFd. Others are flags that were graded right, in case the merge has a server.
    is_awaited INTEGER NOT NULL,
    UNIQUE (run, challenge, flag)
) STRICT;

-- A row that is copied from another run brings its line of the journal along.
ALTER TABLE candidates ADD COLUMN is_copy INTEGER NOT NULL DEFAULT 0;
ALTER TABLE verdicts ADD COLUMN is_copy INTEGER NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN is_copy INTEGER NOT NULL DEFAULT 0;

DROP TRIGGER journal_candidates;
CREATE TRIGGER journal_candidates AFTER INSERT ON candidates WHEN NOT new.is_copy BEGIN
    INSERT INTO events (run, at, kind, challenge, session, tool, status, text)
    VALUES (new.run, new.found_at, 'candidate', new.challenge, new.session, new.tool,
            iif(new.reason IS NULL, 'verified', 'dropped'), new.flag || coalesce(': ' || new.reason, ''));
END;

DROP TRIGGER journal_verdicts;
CREATE TRIGGER journal_verdicts AFTER INSERT ON verdicts WHEN NOT new.is_copy BEGIN
    INSERT INTO events (run, at, kind, challenge, session, status, text)
    VALUES (new.run, new.given_at, 'verdict', new.challenge,
            (SELECT session FROM candidates WHERE run = new.run AND challenge = new.challenge AND flag = new.flag
             ORDER BY id DESC LIMIT 1),
            new.status, new.flag || coalesce(': ' || new.reason, iif(new.from_record, ': from the record', '')));
END;
