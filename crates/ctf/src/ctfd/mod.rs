//! CTFd: its API, the one queue through which flags go to it, and the download of its challenges.

mod address;
mod client;
mod pull;
mod queue;
mod reply;
mod restraint;

pub use address::Address;
pub(crate) use client::Detail;
pub use client::{Ctfd, CtfdError, TOKEN_VARIABLE};
pub use pull::Pull;
pub use queue::Queue;
