//! `tinkerbox serve`.

use std::io::IsTerminal;
use std::sync::Arc;

use clap::Args;

use super::{Verdict, cancelled_by_signals};
use crate::flags::SessionFlags;
use crate::{mcp, print};

#[derive(Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    sessions: SessionFlags,
}

impl Serve {
    /// Without a sandbox the server still runs, so that the client shows the fix in each call's result.
    pub(super) async fn run(self) -> anyhow::Result<Verdict> {
        let workbench = Arc::new(self.sessions.open().await?);
        if std::io::stdin().is_terminal() {
            print::warn("Waiting for MCP messages on standard input. An MCP client should start this command.");
        }
        mcp::serve_stdio(Arc::clone(&workbench), cancelled_by_signals()?).await?;
        Ok(if workbench.confinement().is_ok() { Verdict::Success } else { Verdict::Failure })
    }
}
