//! The path of a call: gates, the tool, observers, the cut to size, the journal.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Map, Value};
use tinkerbox_sandbox::{Backend, Target};

use crate::extension::Added;
use crate::output::Store;
use crate::session::Sessions;
use crate::tool::{AnyTool, Context, excerpt};
use crate::{
    Call, Caller, ConfigError, Confinement, Definition, Extension, Gate, Journal, JournalEntry, Observer, Outcome,
    Reply, Site, Sites, ToolError, tools,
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

    /// Lists the tool after those that are there.
    pub fn add_tool(&mut self, tool: impl Extension) {
        let tool = Added(tool);
        self.tools.push((tool.define(self.site()), Box::new(tool)));
    }

    pub fn set_sites(&mut self, sites: Arc<dyn Sites>) {
        self.sessions.sites = Some(sites);
    }

    /// Lets the sessions of `site` reach one more target, from now on. It replaces one that it contradicts.
    pub async fn allow(&self, site: &Site, target: &Target) -> io::Result<()> {
        if let Ok(Confinement { backend: Backend::Landlock, .. }) = self.confinement() {
            return Err(io::Error::other("the Landlock sandbox has no network; install bubblewrap"));
        }
        site.declare(target);
        for (_, session) in self.sessions.all() {
            if std::ptr::eq(site, &*session.site) && session.sandbox.is_alive() {
                session.sandbox.allow(target).await?;
            }
        }
        Ok(())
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
        self.site().storage.prune_caches();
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

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use async_trait::async_trait;
    use serde_json::json;
    use tinkerbox_sandbox::Choice;

    use super::*;
    use crate::{Config, Storage};

    /// Takes every place on the path, and notes what reaches it.
    #[derive(Default)]
    struct Witness(Mutex<Vec<String>>);

    #[async_trait]
    impl Gate for Witness {
        async fn check(&self, call: &mut Call, _: &Site) -> Result<(), ToolError> {
            match call.tool.as_str() {
                "bash" => call.arguments.insert("command".into(), "wget".into()),
                _ => call.arguments.insert("action".into(), "list".into()),
            };
            Ok(())
        }
    }

    #[async_trait]
    impl Observer for Witness {
        async fn observe(&self, _: &Call, outcome: &mut Outcome) {
            outcome.add_field("seen", outcome.fields().contains_key("sessions").into(), "[seen]");
        }
    }

    impl Journal for Witness {
        fn record(&self, entry: &JournalEntry) {
            let result = entry.reply.fields.get("error").unwrap_or_else(|| &entry.reply.fields["seen"]);
            self.0.lock().unwrap().push(format!("{} {} {result}", entry.call.session, json!(entry.call.arguments)));
        }
    }

    #[tokio::test]
    async fn gates_edit_observers_add_and_the_journal_hears_of_refusals_too() {
        let data = tempfile::tempdir().unwrap();
        let mut config = Config::default();
        config.sandbox = Choice::None;
        let mut workbench =
            Workbench::open(Site::new(config, Storage::at(data.path())).unwrap(), |_| {}).await.unwrap();
        let witness = Arc::new(Witness::default());
        workbench.add_gate(witness.clone());
        workbench.add_observer(witness.clone());
        workbench.set_journal(witness.clone());

        let reply = workbench.call("session", Map::new(), &Caller::default()).await;
        assert!(reply.text.ends_with("[seen]"), "{}", reply.text);
        workbench.call("bash", Map::from_iter([("session".into(), "s".into())]), &Caller::default()).await;
        let expected = [r#"default {"action":"list"} true"#, r#"s {"command":"wget"} "refused""#];
        assert_eq!(*witness.0.lock().unwrap(), expected);
    }
}
