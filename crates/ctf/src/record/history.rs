//! Reads runs back: their settings, scorecards and journals.

use std::collections::HashMap;
use std::fs::File;

use rusqlite::{Connection, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Record, RecordError, Run, now};
use crate::{Attempt, Budgets, Outcome, RunInfo, Scorecard, Standing, State};

const MAX_PAGE: u32 = 1000;
const TIMELINE_CHARACTERS: u32 = 300;

/// One line of a run's journal. All its text may be a guest's or a model's.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event {
    /// Grows as events are written, which for a call is at its end.
    pub id: i64,
    /// When it began.
    pub at: i64,
    /// `call`, `approval`, `candidate`, `verdict`, `prompt`, `model` or `note`.
    pub kind: String,
    pub challenge: Option<String>,
    pub session: Option<String>,
    pub tool: Option<String>,
    pub status: Option<String>,
    pub waiting_ms: f64,
    pub working_ms: f64,
    pub tokens: i64,
    /// JSON, unless it was cut.
    pub arguments: Option<String>,
    pub text: String,
}

impl Record {
    /// The runs that had challenges, newest first.
    pub fn runs(&self) -> Result<Vec<RunInfo>, RecordError> {
        Ok(self.runs_named(None, -1)?.into_iter().map(|(_, info)| info).collect())
    }

    /// Of the run of that name, else of the newest.
    pub fn scorecard(&self, name: Option<&str>) -> Result<Option<Scorecard>, RecordError> {
        let Some((id, run)) = self.runs_named(name, 1)?.pop() else { return Ok(None) };
        let mut connection = self.connection();
        let snapshot = connection.transaction()?;
        let challenges = standings(&snapshot, id, &run)?;
        Ok(Some(Scorecard { run, challenges }))
    }

    /// A run's events after the one with the id `after`, with their text cut short.
    pub fn timeline(&self, run: &str, after: i64, limit: u32) -> Result<Vec<Event>, RecordError> {
        self.events(run, None, after, limit, TIMELINE_CHARACTERS)
    }

    /// The whole events of one session or, without one, of all.
    pub fn transcript<'a>(
        &self,
        run: &str,
        session: impl Into<Option<&'a str>>,
        after: i64,
        limit: u32,
    ) -> Result<Vec<Event>, RecordError> {
        self.events(run, session.into(), after, limit, u32::MAX >> 2)
    }

    fn events(
        &self,
        run: &str,
        session: Option<&str>,
        after: i64,
        limit: u32,
        width: u32,
    ) -> Result<Vec<Event>, RecordError> {
        let sql = "SELECT id, at, kind, challenge, session, tool, status, waiting_us / 1e3, working_us / 1e3, tokens, arguments, text
                   FROM events WHERE run = (SELECT id FROM runs WHERE name = ?1) AND id > ?2 AND (?3 IS NULL OR session = ?3)
                   ORDER BY id LIMIT ?4";
        let cut = |text: String| match text.char_indices().nth(width as usize) {
            Some((end, _)) => format!("{} ...", &text[..end]),
            None => text,
        };
        let read = |row: &Row| {
            let (id, at, kind, challenge, session, tool, status, waiting_ms, working_ms, tokens, arguments, text) =
                row.try_into()?;
            let (arguments, text) = (Option::map(arguments, cut), cut(text));
            Ok(Event {
                id,
                at,
                kind,
                challenge,
                session,
                tool,
                status,
                waiting_ms,
                working_ms,
                tokens,
                arguments,
                text,
            })
        };
        Ok(all(&self.connection(), sql, params![run, after, session, limit.min(MAX_PAGE)], read)?)
    }

    fn runs_named(&self, name: Option<&str>, limit: i64) -> Result<Vec<(i64, RunInfo)>, RecordError> {
        let sql = "SELECT id, name, started_at, coalesce(solver, 'agent'), model, budgets FROM runs
                   WHERE (?1 IS NULL OR name = ?1) AND EXISTS (SELECT 1 FROM entries WHERE run = runs.id) ORDER BY id DESC LIMIT ?2";
        let read = |row: &Row| {
            let (id, name, started_at, solver, model, budgets): (_, String, _, String, _, _) = row.try_into()?;
            let live = self.lock_file("live", &name).is_ok_and(|presence| presence.try_lock().is_err());
            Ok((
                id,
                RunInfo {
                    name,
                    started_at,
                    scripted: solver == "playbook",
                    solver,
                    model,
                    budgets: parsed(budgets),
                    live,
                },
            ))
        };
        Ok(all(&self.connection(), sql, params![name, limit], read)?)
    }

    /// Notes how a run is played, and keeps other solvers out of it for as long as the file is open. A run that was
    /// played otherwise is refused, since its figures would then describe no one solver.
    pub(crate) fn adopt(
        &self,
        run: &Run,
        model: Option<&str>,
        budgets: Budgets,
    ) -> Result<Result<File, String>, RecordError> {
        let claim = self.lock_file("solving", run.name())?;
        if claim.try_lock().is_err() {
            return Ok(Err(format!("the run {} is under way in another process", run.name())));
        }
        let solver = if model.is_some() { "model" } else { "playbook" };
        if let Some((_, earlier)) = self.runs_named(Some(run.name()), 1)?.pop()
            && (earlier.solver.as_str(), earlier.model.as_deref(), earlier.budgets) != (solver, model, Some(budgets))
        {
            return Ok(Err(format!(
                "the run {} was played by {}; resume it the same way, or name a new run",
                run.name(),
                earlier.method()
            )));
        }
        let values = params![solver, model, serde_json::to_string(&budgets).ok(), run.id];
        self.connection().execute("UPDATE runs SET solver = ?, model = ?, budgets = ? WHERE id = ?", values)?;
        Ok(Ok(claim))
    }

    /// A secret of the run's own.
    pub(crate) fn seed(&self, run: &Run) -> Result<String, RecordError> {
        let sql = "UPDATE runs SET seed = coalesce(seed, hex(randomblob(32))) WHERE id = ? RETURNING seed";
        Ok(self.connection().query_one(sql, [run.id], |row| row.get(0))?)
    }

    pub(super) fn lock_file(&self, purpose: &str, run: &str) -> std::io::Result<File> {
        let folder = self.folder.join(purpose);
        std::fs::create_dir_all(&folder)?;
        File::options().append(true).create(true).open(folder.join(crate::digest(run)))
    }
}

fn all<T>(
    connection: &Connection,
    sql: &str,
    values: impl rusqlite::Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection.prepare(sql)?.query_map(values, read)?.collect()
}

fn parsed<T: DeserializeOwned>(json: Option<String>) -> Option<T> {
    serde_json::from_str(&json?).ok()
}

fn named<T: DeserializeOwned>(name: Option<String>) -> Option<T> {
    serde_json::from_value(name.into()).ok()
}

fn standings(connection: &Connection, id: i64, run: &RunInfo) -> rusqlite::Result<Vec<Standing>> {
    let sql = "SELECT challenge, name, domain, state, reason, criteria, race FROM entries WHERE run = ? ORDER BY id";
    let mut standings = all(connection, sql, [id], |row| {
        let (id, name, domain, state, reason, criteria, race) = row.try_into()?;
        let (state, criteria) = (named(state).unwrap_or_default(), parsed(criteria).unwrap_or_default());
        Ok(Standing {
            id,
            name,
            domain: named(domain),
            state,
            reason,
            criteria,
            race: parsed(race),
            ..Standing::default()
        })
    })?;
    let mut by_id: HashMap<String, &mut Standing> =
        standings.iter_mut().map(|standing| (standing.id.clone(), standing)).collect();

    let sql = "SELECT challenge, session, sum(kind = 'call'), sum(tokens), sum(waiting_us * (kind = 'call')) / 1000,
                      sum(working_us) / 1000, max(at + (waiting_us + working_us) / 1000)
               FROM events WHERE run = ? AND challenge IS NOT NULL GROUP BY challenge, session";
    let mut by_session = HashMap::new();
    for sums in all(connection, sql, [id], |row| <(String, Option<String>, i64, i64, i64, i64, i64)>::try_from(row))? {
        let (challenge, session, calls, tokens, waiting, working, last_seen) = sums;
        let Some(standing) = by_id.get_mut(&challenge) else { continue };
        standing.calls += calls;
        standing.tokens += tokens;
        standing.approval_wait_ms += waiting;
        standing.working_ms += working;
        by_session.insert((challenge, session), (tokens, last_seen));
    }

    let sql = "SELECT challenge, session, solver, hypothesis, started_at, ended_at, outcome, reason FROM tries WHERE run = ? ORDER BY id";
    for tried in all(connection, sql, [id], |row| <(String, String, _, _, _, Option<i64>, _, _)>::try_from(row))? {
        let (challenge, session, solver, hypothesis, started_at, mut ended_at, outcome, reason) = tried;
        let Some(standing) = by_id.get_mut(&challenge) else { continue };
        let (tokens, last_seen) = by_session.remove(&(challenge, Some(session.clone()))).unwrap_or((0, started_at));
        let mut outcome = named(outcome).unwrap_or(Outcome::Interrupted);
        if outcome == Outcome::Running && !run.live {
            (outcome, ended_at) = (Outcome::Interrupted, Some(last_seen));
        }
        standing.history.push(Attempt { session, solver, hypothesis, started_at, ended_at, outcome, reason, tokens });
    }

    let sql = "SELECT challenge, sum(NOT from_record AND status IN ('correct', 'incorrect', 'partial')),
                      min(given_at) FILTER (WHERE status = 'correct' AND NOT from_record), max(status IN ('correct', 'already_solved'))
               FROM verdicts WHERE run = ? GROUP BY challenge";
    for (challenge, graded, first_blood, is_solved) in
        all(connection, sql, [id], |row| <(String, _, Option<i64>, bool)>::try_from(row))?
    {
        let Some(standing) = by_id.get_mut(&challenge) else { continue };
        standing.attempts = graded;
        standing.first_blood_at = first_blood;
        standing.first_blood_ms = first_blood.map(|at| at - run.started_at);
        if is_solved {
            standing.state = State::Solved;
            standing.reason =
                first_blood.is_none().then(|| "it was solved before; no flag of this run was graded".into());
        }
    }
    let now = now();
    standings.iter_mut().for_each(|standing| standing.sum_up(run, now));
    Ok(standings)
}
