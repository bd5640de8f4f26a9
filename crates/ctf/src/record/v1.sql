-- Times are milliseconds since 1970.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    started_at INTEGER NOT NULL
) STRICT;

-- What the scanner reported in a challenge's session.
CREATE TABLE candidates (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    challenge TEXT NOT NULL,
    session TEXT NOT NULL,
    tool TEXT NOT NULL,
    flag TEXT NOT NULL,
    -- Null if it was verified.
    reason TEXT,
    found_at INTEGER NOT NULL
) STRICT;

-- Every verdict that a run was given, by either judge. The local judge's memory is its own run's rows.
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    challenge TEXT NOT NULL,
    -- `local`, or a CTFd server's address.
    judge TEXT NOT NULL,
    flag TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    from_record INTEGER NOT NULL,
    -- A person has unlocked the challenge since.
    is_forgiven INTEGER NOT NULL DEFAULT 0,
    given_at INTEGER NOT NULL
) STRICT;
CREATE INDEX verdicts_by_challenge ON verdicts (run, challenge);

-- Whose a token is, for when the server cannot say. The fingerprint is a SHA-256 digest.
CREATE TABLE accounts (
    fingerprint TEXT PRIMARY KEY,
    account TEXT NOT NULL
) STRICT;

-- Every flag sent to a CTFd server, written before it is sent. These outlast runs.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    server TEXT NOT NULL,
    account TEXT NOT NULL,
    challenge INTEGER NOT NULL,
    flag TEXT NOT NULL,
    -- Null while it is not known whether the server graded it.
    status TEXT,
    -- What the server said of the challenge just before, to tell what became of a lost reply.
    was_solved INTEGER,
    attempts_before INTEGER,
    -- The server said that no attempts are left.
    is_last INTEGER NOT NULL DEFAULT 0,
    -- Until when the server takes nothing: for this challenge if `is_last`, else from this account.
    held_until INTEGER,
    is_forgiven INTEGER NOT NULL DEFAULT 0,
    -- When the reply came or, without one, when the flag was sent.
    ended_at INTEGER NOT NULL
) STRICT;
CREATE INDEX attempts_by_challenge ON attempts (server, account, challenge);
CREATE INDEX attempts_by_time ON attempts (server, account, ended_at);

-- A person has unlocked these, and nothing was sent since. The next flag goes out whatever the server's count says.
CREATE TABLE unlocked (
    server TEXT NOT NULL,
    challenge INTEGER NOT NULL,
    PRIMARY KEY (server, challenge)
) STRICT;

-- Flags that were submitted and have no grade yet.
CREATE TABLE kept (
    server TEXT NOT NULL,
    account TEXT NOT NULL,
    challenge INTEGER NOT NULL,
    flag TEXT NOT NULL,
    -- Only the pace stands in its way, so it may be sent without asking again.
    is_queued INTEGER NOT NULL,
    PRIMARY KEY (server, account, challenge, flag)
) STRICT;
