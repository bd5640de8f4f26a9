//! The path of a call: gates, the tool, observers, the cut to size, the journal.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Map, Value};

use crate::output::Store;
use crate::session::Sessions;
use crate::tool::{AnyTool, Context, excerpt};
use crate::{
    Call, Caller, ConfigError, Confinement, Definition, Gate, Journal, JournalEntry, Observer, Outcome, Reply, Site,
    ToolError, tools,
};

const DEFAULT_SESSION: &str = "default";
const MAX_SESSION_NAME_BYTES: usize = 128;

pub struct Workbench {
    pub(crate) sessions: Sessions,
    pub(crate) store: Arc<Store>,
    tools: Vec<(Definition, Box<dyn AnyTool>)>,
    gates: Vec<Arc<dyn Gate>>,
    observers: Vec<Arc<dyn Observer>>,
    journal: Option<Arc<dyn Journal>>,
}

impl Workbench {
    /// Chooses a sandbox backend. If none works, every call that needs one is `unavailable`, with the fix.
    /// `tell_operator` gets what a person should see even if the caller passes nothing on.
    pub async fn open(site: Site, tell_operator: impl Fn(&str) + Send + Sync + 'static) -> Result<Self, ConfigError> {
        let store = Store::new(&site).map_err(|error| ConfigError(format!("the data folder: {error}")))?;
        let confinement = Confinement::choose(site.config.sandbox, site.workspace(), &site.storage).await;
        Ok(Self {
            tools: tools::all().into_iter().map(|tool| (tool.define(&site), tool)).collect(),
            gates: vec![Arc::new(tools::BanList::new(&site.config))],
            observers: Vec::new(),
            journal: None,
            store: Arc::clone(&store),
            sessions: Sessions::new(site, confinement, store, Arc::new(tell_operator)),
        })
    }

    /// Gates are asked last-added first, so that the built-in ones see any edits.
    pub fn add_gate(&mut self, gate: Arc<dyn Gate>) {
        self.gates.insert(0, gate);
    }

    pub fn add_observer(&mut self, observer: Arc<dyn Observer>) {
        self.observers.push(observer);
    }

    pub fn set_journal(&mut self, journal: Arc<dyn Journal>) {
        self.journal = Some(journal);
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.tools.iter().map(|(definition, _)| definition)
    }

    pub fn site(&self) -> &Site {
        self.sessions.site()
    }

    /// How sessions are confined, or why they cannot be.
    pub fn confinement(&self) -> Result<&Confinement, &str> {
        self.sessions.confinement()
    }

    pub async fn call(&self, tool: &str, mut arguments: Map<String, Value>, caller: &Caller) -> Reply {
        let (started, clock) = (SystemTime::now(), Instant::now());
        let session = session_name(arguments.shift_remove("session"));
        let mut call = Call { tool: tool.to_owned(), session: session.clone().unwrap_or_default(), arguments };
        let (mut waiting, mut notices) = (Duration::ZERO, Vec::new());
        let outcome = match session {
            Ok(_) => self.carry_out(&mut call, caller, &mut waiting, &mut notices).await,
            Err(error) => Err(error),
        };
        notices.extend(self.sessions.take_notices(&call.session));
        let reply = match outcome {
            Ok(mut outcome) => {
                outcome.notices.extend(notices);
                for observer in &self.observers {
                    observer.observe(&call, &mut outcome).await;
                }
                Reply::of(outcome, &call.session, &self.store)
            }
            Err(error) => Reply::failure(&error).with_notices(notices),
        };
        if let Some(journal) = &self.journal {
            let working = clock.elapsed().saturating_sub(waiting);
            journal.record(&JournalEntry { call: &call, reply: &reply, started, waiting, working });
        }
        reply
    }

    async fn carry_out(
        &self,
        call: &mut Call,
        caller: &Caller,
        waiting: &mut Duration,
        notices: &mut Vec<String>,
    ) -> Result<Outcome, ToolError> {
        let (definition, tool) = self.tools.iter().find(|(tool, _)| tool.name == call.tool).ok_or_else(|| {
            let names: Vec<&str> = self.definitions().map(|tool| tool.name).collect();
            ToolError::NotFound(format!("There is no tool `{}`. The tools: {}.", excerpt(&call.tool), names.join(", ")))
        })?;
        for gate in &self.gates {
            let arrived = Instant::now();
            let verdict = caller.cancellation.run_until_cancelled(gate.check(call, self.site())).await;
            *waiting += arrived.elapsed();
            verdict.unwrap_or_else(|| Err(ToolError::Refused("The call was cancelled before it began.".into())))?;
        }
        let mut arguments = call.arguments.clone();
        let timing = definition.take_timing(&mut arguments, self.site(), notices)?;
        tool.call(arguments, &Context { workbench: self, session_name: &call.session, caller, timing }).await
    }

    /// Ends every session, and waits until nothing of them is left.
    pub async fn close(&self) {
        self.sessions.close_all().await;
    }
}

fn session_name(argument: Option<Value>) -> Result<String, ToolError> {
    match argument {
        None | Some(Value::Null) => Ok(DEFAULT_SESSION.into()),
        Some(Value::String(name))
            if (1..=MAX_SESSION_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) =>
        {
            Ok(name)
        }
        Some(_) => {
            let problem =
                format!("expected a string of 1 to {MAX_SESSION_NAME_BYTES} bytes, without control characters");
            Err(ToolError::argument("session", problem))
        }
    }
}
