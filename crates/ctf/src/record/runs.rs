//! What each run found and was told.

use rusqlite::params;

use super::{Record, RecordError, now};
use crate::{Candidate, Status, Verdict};

/// One sitting: a server's life, a benchmark, or a single submission. Local verdicts count only within it.
#[derive(Clone, Debug)]
pub struct Run {
    pub(super) id: i64,
    name: String,
}

impl Run {
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// A verdict that a judge worked out, rather than repeated.
pub(crate) struct Given {
    pub(crate) flag: String,
    pub(crate) status: Status,
    pub(crate) is_forgiven: bool,
}

impl Record {
    /// Continues the run of this name, or starts it. Without a name, the run is new.
    pub fn run(&self, name: Option<&str>) -> Result<Run, RecordError> {
        let sql = "INSERT INTO runs (name, started_at)
                   VALUES (coalesce(?1, strftime('%Y%m%d-%H%M%S-', 'now') || lower(hex(randomblob(4)))), ?2)
                   ON CONFLICT DO UPDATE SET name = name RETURNING id, name";
        Ok(self
            .connection()
            .query_one(sql, params![name, now()], |row| Ok(Run { id: row.get(0)?, name: row.get(1)? }))?)
    }

    pub(crate) fn add_candidates(
        &self,
        run: &Run,
        challenge: &str,
        call: &tinkerbox_workbench::Call,
        candidates: &[Candidate],
    ) -> Result<(), RecordError> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        for Candidate { flag, reason, .. } in candidates {
            transaction.execute(
                "INSERT INTO candidates (run, challenge, session, tool, flag, reason, found_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![run.id, challenge, call.session, call.tool, flag, reason, now()],
            )?;
        }
        Ok(transaction.commit()?)
    }

    pub(crate) fn add_verdict(
        &self,
        run: &Run,
        challenge: &str,
        judge: &str,
        flag: &str,
        verdict: &Verdict,
    ) -> Result<(), RecordError> {
        self.connection().execute(
            "INSERT INTO verdicts (run, challenge, judge, flag, status, reason, from_record, given_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![run.id, challenge, judge, flag, verdict.status.name(), verdict.reason, verdict.from_record, now()],
        )?;
        Ok(())
    }

    /// The grades that one judge gave in a run, oldest first.
    pub(crate) fn grades(&self, run: &Run, challenge: &str, judge: &str) -> Result<Vec<Given>, RecordError> {
        let connection = self.connection();
        let mut query = connection.prepare(
            "SELECT flag, status, is_forgiven FROM verdicts
             WHERE run = ? AND challenge = ? AND judge = ? AND NOT from_record ORDER BY id",
        )?;
        let rows = query.query_map(params![run.id, challenge, judge], |row| {
            let status = Status::named(&row.get::<_, String>(1)?).unwrap_or(Status::NotGraded);
            Ok(Given { flag: row.get(0)?, status, is_forgiven: row.get(2)? })
        })?;
        let mut grades = rows.collect::<Result<Vec<_>, _>>()?;
        grades.retain(|given| given.status.is_final());
        Ok(grades)
    }

    /// The challenges that a run knows to be solved.
    pub(crate) fn solved(&self, run: &Run) -> Result<Vec<String>, RecordError> {
        let connection = self.connection();
        let mut query = connection.prepare(
            "SELECT DISTINCT challenge FROM verdicts WHERE run = ? AND status IN ('correct', 'already_solved')",
        )?;
        Ok(query.query_map([run.id], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Lifts a local lockout. Returns how many wrong flags no longer count.
    pub fn unlock_in_run(&self, run: &str, challenge: &str) -> Result<usize, RecordError> {
        Ok(self.connection().execute(
            "UPDATE verdicts SET is_forgiven = 1
             WHERE run = (SELECT id FROM runs WHERE name = ?) AND challenge = ?
             AND status = 'incorrect' AND NOT from_record AND NOT is_forgiven",
            [run, challenge],
        )?)
    }
}
