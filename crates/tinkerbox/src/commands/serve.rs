//! `tinkerbox serve`.

use std::io::IsTerminal;
use std::sync::Arc;

use clap::Args;
use tinkerbox_ctf::Harness;

use super::ctf::ChallengeFlags;
use super::{Verdict, cancelled_by_signals, operator};
use crate::flags::SessionFlags;
use crate::{mcp, print};

#[derive(Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    sessions: SessionFlags,
    #[command(flatten)]
    challenges: ChallengeFlags,
}

impl Serve {
    /// Without a sandbox the server still runs, so that the client shows the fix in each call's result.
    pub(super) async fn run(self) -> anyhow::Result<Verdict> {
        let (workbench, harness) = self.challenges.open(self.sessions).await?;
        let workbench = Arc::new(workbench);
        harness.iter().for_each(Harness::resume);
        if std::io::stdin().is_terminal() {
            print::warn("Waiting for MCP messages on standard input. An MCP client should start this command.");
        }
        let served = tokio::select! {
            served = mcp::serve_stdio(Arc::clone(&workbench), cancelled_by_signals()?) => served,
            never = operator::listen(&workbench, harness.as_deref()) => match never {},
        };
        if let Some(harness) = harness {
            harness.close();
            harness.sign_off().await?;
        }
        served?;
        Ok(if workbench.confinement().is_ok() { Verdict::Success } else { Verdict::Failure })
    }
}
