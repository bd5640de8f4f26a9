//! Writes a run's progress and journal, in order, on a thread of its own, so that a slow disk or another process's
//! lock never holds up the server's thread. What arrives together is committed together.

use std::fs::File;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior, params};
use serde::Serialize;
use tokio::sync::oneshot;

use super::{Record, RecordError, Run, now};
use crate::{Criterion, Domain, Outcome, Race, State};

/// Beyond this, the writer does wait for the disk.
const MAX_BACKLOG: usize = 1024;
/// Of a call's arguments, and of any text. Results are cut to less before they get here.
const MAX_TEXT_BYTES: usize = 128 << 10;
const AGENT: &str = "agent";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Call,
    Approval,
    /// What a model was told, other than results.
    Prompt,
    /// What a model said.
    Model,
    Note,
}

/// One line of the journal.
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    pub(crate) at: i64,
    pub(crate) challenge: Option<String>,
    pub(crate) session: Option<String>,
    pub(crate) tool: Option<String>,
    pub(crate) status: Option<String>,
    pub(crate) arguments: Option<String>,
    pub(crate) text: String,
    pub(crate) waiting: Duration,
    pub(crate) working: Duration,
    pub(crate) tokens: u64,
}

impl Entry {
    pub(crate) fn now(kind: Kind, text: impl Into<String>) -> Self {
        let (challenge, session, tool, status, arguments, waiting, working, tokens) = Default::default();
        Self {
            kind,
            at: now(),
            challenge,
            session,
            tool,
            status,
            arguments,
            text: text.into(),
            waiting,
            working,
            tokens,
        }
    }
}

/// What is written. `challenge` is an id.
pub(crate) enum Change {
    Journal(Entry),
    /// A challenge that the run has already keeps its state.
    Enrol {
        challenge: String,
        name: String,
        domain: Option<Domain>,
    },
    /// Takes off the entry of a folder that could not be loaded before.
    Mend {
        challenge: String,
    },
    Route {
        challenge: String,
        domain: Domain,
    },
    Clear {
        challenge: String,
        criteria: Vec<Criterion>,
    },
    Settle {
        challenge: String,
        state: State,
        reason: Option<String>,
    },
    Race {
        challenge: String,
        race: Race,
    },
    Begin {
        challenge: String,
        session: String,
        solver: String,
        hypothesis: Option<String>,
    },
    /// An agent used a session. If no solver began it, that is an attempt too.
    Visit {
        challenge: String,
        session: String,
        at: i64,
    },
    End {
        session: String,
        at: i64,
        outcome: Outcome,
        reason: Option<String>,
    },
    /// Notes which attempt offered a flag that is held, unless another did before.
    Credit {
        challenge: String,
        flag: String,
        session: String,
    },
    /// Ends the attempts that are still open, each at its last sign of life.
    EndAll(Outcome),
}

enum Message {
    Change(Box<Change>),
    /// Is told whether this change was lost.
    Commit(Box<Change>, Waiter),
    /// Is told whether any change has ever been lost.
    Flush(Waiter),
}

type Waiter = oneshot::Sender<Option<String>>;

pub(crate) struct Ledger {
    messages: SyncSender<Message>,
    /// Tells readers that the run is live.
    _presence: File,
}

impl Record {
    pub(crate) fn ledger(&self, run: &Run) -> Result<Ledger, RecordError> {
        let presence = self.lock_file("live", run.name())?;
        presence.lock_shared()?;
        let connection =
            Self::open_in(&self.folder)?.connection.into_inner().map_err(|error| RecordError(error.to_string()))?;
        // This outlasts a killed process. Only a power cut can lose its end, and verdicts do not come this way.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        let (run, (messages, inbox)) = (run.id, sync_channel(MAX_BACKLOG));
        std::thread::Builder::new().name("ledger".into()).spawn(move || keep(connection, run, &inbox))?;
        Ok(Ledger { messages, _presence: presence })
    }
}

impl Ledger {
    /// A failure is reported by the next [`Self::flush`].
    pub(crate) fn write(&self, change: Change) {
        let _ = self.messages.send(Message::Change(change.into()));
    }

    /// Waits until this change, and with it all before it, would outlast a kill.
    pub(crate) async fn commit(&self, change: Change) -> Result<(), RecordError> {
        self.wait_for(|waiter| Message::Commit(change.into(), waiter)).await
    }

    /// Waits until all that was written can be read.
    pub(crate) async fn flush(&self) -> Result<(), RecordError> {
        self.wait_for(Message::Flush).await
    }

    async fn wait_for(&self, message: impl FnOnce(Waiter) -> Message) -> Result<(), RecordError> {
        let (sender, receiver) = oneshot::channel();
        let _ = self.messages.send(message(sender));
        let failure = receiver.await.unwrap_or_else(|_| Some("its writer has ended".into()));
        failure.map_or(Ok(()), |failure| Err(RecordError(failure)))
    }
}

fn keep(mut connection: Connection, run: i64, inbox: &Receiver<Message>) {
    let mut failure = None;
    while let Ok(first) = inbox.recv() {
        let (mut changes, mut commits, mut flushes) = (Vec::new(), Vec::new(), Vec::new());
        for message in [first].into_iter().chain(inbox.try_iter().take(MAX_BACKLOG)) {
            match message {
                Message::Change(change) => changes.push(*change),
                Message::Commit(change, waiter) => {
                    changes.push(*change);
                    commits.push(waiter);
                }
                Message::Flush(waiter) => flushes.push(waiter),
            }
        }
        let write_all = || {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            changes.into_iter().try_for_each(|change| change.apply(&transaction, run))?;
            transaction.commit()
        };
        let error = write_all().err().map(|error| error.to_string());
        failure = failure.or_else(|| error.as_ref().map(|error| format!("part of the journal is lost: {error}")));
        // One that has gone needs no answer.
        commits.into_iter().for_each(|waiter| drop(waiter.send(error.clone())));
        flushes.into_iter().for_each(|waiter| drop(waiter.send(failure.clone())));
    }
}

impl Change {
    fn apply(self, connection: &Connection, run: i64) -> rusqlite::Result<()> {
        let execute =
            |sql: &str, values: &[&dyn rusqlite::ToSql]| connection.prepare_cached(sql)?.execute(values).map(drop);
        let update = |columns: &str, values| {
            execute(&format!("UPDATE entries SET {columns} WHERE run = ? AND challenge = ?"), values)
        };
        match self {
            Self::Journal(Entry { kind, at, challenge, session, tool, status, arguments, text, waiting, working, tokens }) => execute(
                "INSERT INTO events (run, at, kind, challenge, session, tool, status, waiting_us, working_us, tokens, arguments, text)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    run, at, format!("{kind:?}").to_lowercase(), challenge, session, tool, status, waiting.as_micros() as i64,
                    working.as_micros() as i64, tokens.min(u32::MAX.into()) as i64, arguments.map(bounded), bounded(text)
                ],
            ),
            Self::Enrol { challenge, name, domain } => execute(
                "INSERT OR IGNORE INTO entries (run, challenge, name, domain, state) VALUES (?, ?, ?, ?, 'queued')",
                params![run, challenge, name, domain.map(Domain::name)],
            ),
            Self::Mend { challenge } => execute(
                "DELETE FROM entries WHERE run = ? AND challenge = ? AND state = 'broken' AND domain IS NULL",
                params![run, challenge],
            ),
            Self::Route { challenge, domain } => update("domain = ?", params![domain.name(), run, challenge]),
            Self::Clear { challenge, criteria } => update("criteria = ?", params![json(&criteria), run, challenge]),
            Self::Settle { challenge, state, reason } => update("state = ?, reason = ?", params![state.name(), reason, run, challenge]),
            Self::Race { challenge, race } => update("race = ?", params![json(&race), run, challenge]),
            Self::Begin { challenge, session, solver, hypothesis } => execute(
                "INSERT OR REPLACE INTO tries (run, challenge, session, solver, hypothesis, started_at) VALUES (?, ?, ?, ?, ?, ?)",
                params![run, challenge, session, solver, hypothesis, now()],
            ),
            Self::Visit { challenge, session, at } => execute(
                "INSERT INTO tries (run, challenge, session, solver, started_at) VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT DO UPDATE SET ended_at = NULL, outcome = 'running' WHERE solver = ?4 AND outcome != 'running'",
                params![run, challenge, session, AGENT, at],
            ),
            Self::End { session, at, outcome, reason } => execute(
                "UPDATE tries SET ended_at = ?, outcome = ?, reason = ? WHERE run = ? AND session = ?",
                params![at, outcome.name(), reason, run, session],
            ),
            Self::Credit { challenge, flag, session } => execute(
                "UPDATE held SET session = ? WHERE run = ? AND challenge = ? AND flag = ? AND session IS NULL",
                params![session, run, challenge, flag],
            ),
            Self::EndAll(outcome) => execute(
                "UPDATE tries SET outcome = ?1, ended_at = coalesce(
                     (SELECT max(at + (waiting_us + working_us) / 1000) FROM events WHERE run = ?2 AND session = tries.session),
                     started_at)
                 WHERE run = ?2 AND outcome = 'running'",
                params![outcome.name(), run],
            ),
        }
    }
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

fn bounded(text: String) -> String {
    if text.len() > MAX_TEXT_BYTES { crate::cut_to(&text, MAX_TEXT_BYTES) } else { text }
}
