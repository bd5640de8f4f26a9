//! `tinkerbox call`.

use std::io::Read;

use clap::Args;
use serde_json::{Map, Value};
use tinkerbox_workbench::{Caller, decode_text};

use super::{BadInput, Verdict, cancelled_by_signals};
use crate::flags::SessionFlags;
use crate::mcp::MAX_REQUEST_BYTES;
use crate::{approver, print};

#[derive(Args)]
#[command(after_help = "Example: tinkerbox call bash '{\"command\": \"make test\"}'")]
pub(crate) struct Call {
    /// The tool's name; `tinkerbox tools` lists them
    tool: String,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// Print the result's fields as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sessions: SessionFlags,
}

impl Call {
    pub(super) async fn run(self) -> anyhow::Result<Verdict> {
        let arguments = parse(self.arguments)?;
        let workbench = self.sessions.open().await?;
        let caller = Caller::cancelled_by(cancelled_by_signals()?).waiting_to_the_end();
        let reply = approver::attending(&workbench, workbench.call(&self.tool, arguments, &caller)).await;
        workbench.close().await;
        match (self.json, reply.is_error) {
            (true, _) => print::say_json(&reply.fields)?,
            (false, true) => print::warn(&reply.text),
            (false, false) => print::say(&reply.text),
        }
        if !reply.images.is_empty() {
            print::warn("The result's figures are not shown here. Save them to the workspace with `savefig`.");
        }
        Ok(Verdict::of(&reply))
    }
}

fn parse(mut text: String) -> anyhow::Result<Map<String, Value>> {
    if text == "-" {
        text = read_standard_input()?;
    }
    Ok(serde_json::from_str(&text)
        .map_err(|error| BadInput(format!("the arguments are not a JSON object: {error}")))?)
}

pub(super) fn read_standard_input() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(
        bytes.len() <= MAX_REQUEST_BYTES,
        BadInput(format!("the arguments are over the limit of {} MiB", MAX_REQUEST_BYTES >> 20))
    );
    Ok(decode_text(&bytes))
}
