//! The places on a call's path where other code can take part.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::{Outcome, Reply, Site, ToolError};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    pub tool: String,
    pub session: String,
    /// Without `session`.
    pub arguments: Map<String, Value>,
}

/// Decides whether a call may run. It may take its time, and may edit the arguments.
#[async_trait]
pub trait Gate: Send + Sync {
    async fn check(&self, call: &mut Call, site: &Site) -> Result<(), ToolError>;
}

/// Sees a call's whole output before it is cut to size, and may add to the result.
#[async_trait]
pub trait Observer: Send + Sync {
    async fn observe(&self, call: &Call, outcome: &mut Outcome);
}

/// Hears of every call, carried out or not, just before its caller does.
pub trait Journal: Send + Sync {
    fn record(&self, entry: &JournalEntry);
}

#[derive(Debug)]
#[non_exhaustive]
pub struct JournalEntry<'a> {
    pub call: &'a Call,
    pub reply: &'a Reply,
    pub started: SystemTime,
    /// Time spent at the gates.
    pub waiting: Duration,
    pub working: Duration,
}
