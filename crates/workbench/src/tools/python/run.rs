//! Runs one call in a session's Python, and deals with a worker that dies or will not stop.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use tinkerbox_sandbox::{InputWait, Selection};

use super::interpreter::{ForkServer, Response};
use super::{Answer, Arguments, LANE};
use crate::console::Console;
use crate::job::{Input, Status, Stop, Work};
use crate::session::Session;
use crate::tool::excerpt;
use crate::{Image, Outcome, ToolError, lock};

/// What a session keeps between calls.
struct State {
    console: Console,
    server: tokio::sync::Mutex<Option<ForkServer>>,
}

impl State {
    fn of(session: &Session) -> io::Result<Arc<Self>> {
        session.state(|| Ok(Self { console: Console::new(&session.store)?, server: None.into() }))
    }
}

/// The next call forks a new worker.
pub(in crate::tools) async fn reset(session: &Session) -> Result<(), ToolError> {
    session.lanes.clear(LANE).await;
    let state = State::of(session)?;
    if let Some(server) = &mut *state.server.lock().await {
        server.end_worker(&session.sandbox).await;
    }
    state.console.take(Status::Done);
    Ok(())
}

pub(super) struct Run {
    session: Arc<Session>,
    state: Arc<State>,
    request: Arguments,
    began: Instant,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    processes: Option<Selection>,
    response: Response,
    state_lost: bool,
    ended: Option<Instant>,
}

impl Run {
    pub(super) fn new(session: &Arc<Session>, request: Arguments) -> io::Result<Self> {
        let (session, state) = (Arc::clone(session), State::of(session)?);
        Ok(Self { session, state, request, began: Instant::now(), progress: Mutex::default() })
    }

    async fn run_in(&self, slot: &mut Option<ForkServer>, stop: &Stop) -> Result<Status, ToolError> {
        let (sandbox, console) = (&self.session.sandbox, &self.state.console);
        if let Some(server) = slot
            && let Some(exit) = server.ended_meanwhile(sandbox).await
        {
            self.lose_state(format!("Python {exit} between calls, so this call ran in a new interpreter."));
        }
        console.begin(&self.session);
        let Some(server) = stop.unless_interrupted(ForkServer::ready(slot, &self.session, console)).await else {
            ForkServer::end(slot, sandbox).await;
            return Ok(Status::Interrupted);
        };
        let server = server?;
        let processes = server.new_processes();
        lock(&self.progress).processes = Some(processes.clone());
        let exchange = async {
            server.send(&self.request).await?;
            server.response().await
        };
        let (stopped, response) = tokio::select! {
            biased;
            response = exchange => (None, response),
            status = stop.requested() => (Some(status), server.abandon(sandbox, &processes).await),
        };
        match response {
            Ok(response) => {
                let own = if response.failed { Status::Error } else { Status::Done };
                lock(&self.progress).response = response;
                Ok(stopped.unwrap_or(own))
            }
            Err(error) => {
                let exit = server.end_worker(sandbox).await;
                let cause = match error.kind() {
                    io::ErrorKind::TimedOut => "did not heed the interrupt, and was killed".to_owned(),
                    _ => exit.to_string(),
                };
                self.lose_state(format!("Python {cause}. The next call gets a new interpreter."));
                Ok(stopped.unwrap_or(Status::Crashed))
            }
        }
    }

    fn lose_state(&self, notice: String) {
        lock(&self.progress).state_lost = true;
        self.session.notify(notice);
    }
}

#[async_trait]
impl Work for Run {
    async fn run(&self, stop: &Stop) -> Result<Status, ToolError> {
        let status = self.run_in(&mut *self.state.server.lock().await, stop).await;
        lock(&self.progress).ended = Some(Instant::now());
        self.state.console.end()?;
        status
    }

    fn report(&self, status: Status) -> Outcome {
        let mut progress = lock(&self.progress);
        let response = if status.is_final() { std::mem::take(&mut progress.response) } else { Response::default() };
        let answer = Answer {
            status,
            value: response.value,
            variables: response.variables,
            duration_ms: (progress.ended.unwrap_or_else(Instant::now) - self.began).as_millis() as u64,
            state_lost: progress.state_lost,
        };
        let is_base64 = |text: &String| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        Outcome {
            images: response.figures.into_iter().filter(is_base64).map(|png_base64| Image { png_base64 }).collect(),
            notices: response.notices.iter().take(8).map(|notice| excerpt(notice)).collect(),
            ..Outcome::new(&answer).with_streams(self.state.console.take(status))
        }
    }

    async fn input_wait(&self) -> InputWait {
        let Some(processes) = lock(&self.progress).processes.clone() else { return InputWait::No };
        self.state.console.input_wait(&self.session.sandbox, &processes).await
    }

    fn send(&self, input: Input) -> Result<(), ToolError> {
        self.state.console.send(input)
    }
}
