//! `tinkerbox ctf`, one module to a subcommand.

mod flags;
mod list;
mod pull;
mod route;
mod scan;
mod submit;
mod unlock;

use clap::Subcommand;

pub(super) use flags::ChallengeFlags;

use super::{BadInput, Verdict};

#[derive(Subcommand)]
pub(crate) enum Ctf {
    /// Show the challenges in folders, and what is wrong with the broken ones
    List(list::List),
    /// Download a CTFd server's challenges, and list the targets that they name
    Pull(pull::Pull),
    /// Find the flags in standard input
    Scan(scan::Scan),
    /// Submit a flag, to CTFd or to the local judge
    Submit(submit::Submit),
    /// Lift a challenge's lockout
    Unlock(unlock::Unlock),
    /// Tell which domain each challenge belongs to, and why
    Route(route::Route),
}

impl Ctf {
    pub(super) async fn run(self) -> anyhow::Result<Verdict> {
        match self {
            Self::List(command) => command.run(),
            Self::Pull(command) => command.run(),
            Self::Scan(command) => command.run(),
            Self::Submit(command) => command.run(),
            Self::Unlock(command) => command.run(),
            Self::Route(command) => command.run().await,
        }
    }
}
