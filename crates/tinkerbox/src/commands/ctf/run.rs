//! `tinkerbox ctf run`.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use tinkerbox_ctf::{Category, Harness, RunError, RunOptions, Runner, Scorecard, State};
use tinkerbox_workbench::{Storage, Workbench};
use tokio_util::sync::CancellationToken;

use super::board::{self, Board, Progress};
use super::flags::{ChallengeFlags, JudgeFlags, Prefixes};
use super::solver_flags::SolverFlags;
use super::{BadInput, Verdict};
use crate::commands::{cancelled_by_signals, operator};
use crate::flags::SessionFlags;
use crate::{approver, print};

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
#[command(after_help = "The exit code is 0 only if every challenge is solved.")]
pub(crate) struct Run {
    /// Challenges, or trees of them
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// How many challenges to work on at once
    #[arg(long, short, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// When resuming, try the unsolved challenges again, and not only the broken and unfinished ones
    #[arg(long, requires = "run")]
    retry: bool,
    /// Route by the text and the files, even where the organiser gave a category
    #[arg(long)]
    ignore_category: bool,
    /// Print the final scorecard as one JSON object, and the progress on standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    prefixes: Prefixes,
    #[command(flatten)]
    judge: JudgeFlags,
    #[command(flatten)]
    solver: SolverFlags,
    #[command(flatten)]
    sessions: SessionFlags,
}

impl Run {
    pub(super) async fn run(self) -> anyhow::Result<Verdict> {
        let (model, stop, storage) = (self.solver.model()?, cancelled_by_signals()?, Storage::locate()?);
        let config = self.sessions.config(&storage)?;
        let settings = config.clone();
        let challenges = ChallengeFlags::for_solvers(self.folders, self.prefixes, self.judge);
        let (workbench, harness) = challenges.open_with(config, storage).await?;
        let mut options = self.solver.options(model, &workbench, &harness)?;
        options.challenges_at_once = NonZeroUsize::new(self.jobs.into()).unwrap_or(NonZeroUsize::MIN);
        options.category = if self.ignore_category { Category::Ignore } else { Category::Use };
        options.retried.extend(self.retry.then_some(State::Unsolved));
        options.heed(&settings);

        let board = Board::new(if self.json { Progress::Aside } else { Progress::Shown });
        let scorecard = play(&workbench, &harness, options, &stop, &board, approver::at_terminal(&workbench)).await?;
        if self.json {
            print::say_json(&scorecard)?;
        } else {
            print::say("");
            board::show(&scorecard);
        }
        if stop.is_cancelled() {
            print::warn(&format!("Stopped. The same command with `--run {}` resumes it.", scorecard.run.name));
        }
        Ok(if scorecard.count(State::Solved) == scorecard.challenges.len() {
            Verdict::Success
        } else {
            Verdict::Failure
        })
    }
}

/// Plays a run to its end, and closes the workbench and the harness.
pub(crate) async fn play(
    workbench: &Workbench,
    harness: &Arc<Harness>,
    options: RunOptions,
    stop: &CancellationToken,
    board: &Board,
    approver: impl Future<Output = Infallible>,
) -> anyhow::Result<Scorecard> {
    let on_criteria = |challenge: &_, route: &_, criteria: &_| board.criteria(challenge, route, criteria);
    let running = async { Runner::new(workbench, harness, options, stop.clone())?.run(&on_criteria).await };
    let approvals = workbench.approvals();
    let showing = async {
        loop {
            tokio::select! {
                biased;
                question = approvals.next_after(0) => {
                    board.make_way();
                    approvals.settled(question.id).await;
                }
                () = tokio::time::sleep(REDRAW_INTERVAL) => {
                    // A record that fails is reported when the run ends.
                    let scorecard = harness.scorecard().await.ok().filter(|_| approvals.pending().is_empty());
                    scorecard.iter().for_each(|scorecard| board.update(scorecard));
                }
            }
        }
    };
    // In this order, the live table is off the screen before a question is put.
    let played = tokio::select! {
        biased;
        played = running => played,
        never = showing => never,
        never = approver => match never {},
        never = operator::listen(workbench, Some(harness)) => match never {},
    };
    board.erase();
    workbench.close().await;
    harness.close();
    played.map_err(|error| match error {
        RunError::Taken(reason) => BadInput(format!("--run: {reason}")).into(),
        error => error.into(),
    })
}
