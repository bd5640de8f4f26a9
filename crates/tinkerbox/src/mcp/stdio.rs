//! MCP on standard input and output.
//!
//! Unlike rmcp's own transport, this answers every line that it cannot use with an error that names the cause, and
//! with the request's id wherever in the line that stands, so that no client is left waiting.

use std::io;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::{StdioReader, StdioWriter, Transport, stdio_pipes};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::MAX_REQUEST_BYTES;
use super::request_id::IdFinder;

pub(super) struct Stdio {
    reader: BufReader<StdioReader>,
    writer: Arc<Mutex<StdioWriter>>,
    line: Vec<u8>,
    /// Set while the rest of a line over the limit is being passed over.
    oversized: Option<IdFinder>,
    /// An error on its way out. Reading waits for it, so a flood of bad lines cannot pile up.
    rejecting: Option<JoinHandle<io::Result<()>>>,
    has_had_request: bool,
    input_ended: CancellationToken,
}

type Fault = (ErrorCode, String);

impl Stdio {
    pub(super) fn new(input_ended: CancellationToken) -> Self {
        let (reader, writer) = stdio_pipes();
        let (reader, writer) = (BufReader::with_capacity(64 << 10, reader), Arc::new(writer.into()));
        Self { reader, writer, line: Vec::new(), oversized: None, rejecting: None, has_had_request: false, input_ended }
    }

    /// Reads up to the next newline, and returns false at the end of input. Nothing is lost if this is cancelled.
    async fn read_line(&mut self) -> bool {
        loop {
            let available = self.reader.fill_buf().await.unwrap_or_default();
            if available.is_empty() {
                return !self.line.is_empty() || self.oversized.is_some();
            }
            let end = memchr::memchr(b'\n', available);
            let piece = &available[..end.unwrap_or(available.len())];
            if self.oversized.is_none() && self.line.len() + piece.len() > MAX_REQUEST_BYTES {
                self.oversized = Some(IdFinder::of(&std::mem::take(&mut self.line)));
            }
            match &mut self.oversized {
                Some(finder) => finder.feed(piece),
                None => self.line.extend_from_slice(piece),
            }
            let length = piece.len() + usize::from(end.is_some());
            self.reader.consume(length);
            if end.is_some() {
                return true;
            }
        }
    }

    fn reject(&mut self, id: Value, (code, message): Fault) {
        let error = json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
        self.rejecting = Some(tokio::spawn(write_line(Arc::clone(&self.writer), Ok(error.to_string().into()))));
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        write_line(Arc::clone(&self.writer), serde_json::to_vec(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(rejecting) = &mut self.rejecting {
                // If the client has stopped reading, its input will end soon too.
                let _ = rejecting.await;
                self.rejecting = None;
            }
            if !self.read_line().await {
                self.input_ended.cancel();
                return None;
            }
            if let Some(finder) = self.oversized.take() {
                let message = format!("The request is too large: the limit is {} MiB.", MAX_REQUEST_BYTES >> 20);
                self.reject(finder.id(), (ErrorCode::INVALID_REQUEST, message));
                continue;
            }
            let line = std::mem::take(&mut self.line);
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if line.is_empty() {
                continue;
            }
            match parse(line) {
                Ok(message) => {
                    self.has_had_request |= matches!(message, ClientJsonRpcMessage::Request(_));
                    // rmcp would give up on a connection that starts with a stray response.
                    if self.has_had_request {
                        return Some(message);
                    }
                }
                Err(fault) => self.reject(IdFinder::of(line).id(), fault),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.lock().await.flush().await
    }
}

async fn write_line(writer: Arc<Mutex<StdioWriter>>, message: serde_json::Result<Vec<u8>>) -> io::Result<()> {
    let mut line = message?;
    line.push(b'\n');
    let mut writer = writer.lock().await;
    writer.write_all(&line).await?;
    writer.flush().await
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Fault> {
    match serde_json::from_slice(line) {
        // rmcp takes a request that it cannot read for one of an unknown method, or for a notification.
        Ok(ClientJsonRpcMessage::Request(request)) if matches!(&request.request, ClientRequest::CustomRequest(custom) if custom.method == "tools/call") =>
            {}
        Ok(ClientJsonRpcMessage::Notification(_)) if IdFinder::of(line).has_id() => {}
        Ok(message) => return Ok(message),
        Err(_) => {}
    }
    let message: Value = serde_json::from_slice(line)
        .map_err(|error| (ErrorCode::PARSE_ERROR, format!("The line is not JSON: {error}.")))?;
    Err(diagnose(message))
}

/// Says what is wrong with JSON that is no usable message.
fn diagnose(mut message: Value) -> Fault {
    let invalid = |problem: &str| (ErrorCode::INVALID_REQUEST, format!("Invalid request: {problem}."));
    let invalid_params = |problem: &str| (ErrorCode::INVALID_PARAMS, format!("Invalid params: {problem}."));
    let (id, params) = (&message["id"], &message["params"]);
    if !message.is_object() {
        invalid("a message is one JSON object; MCP has no batches")
    } else if message["jsonrpc"] != "2.0" {
        invalid("`jsonrpc` must be \"2.0\"")
    } else if !message["method"].is_string() {
        invalid("`method` must be a string")
    } else if message.get("id").is_some() && !(id.is_string() || id.is_i64()) {
        invalid("`id` must be a string or an integer")
    } else if !params.is_object() {
        invalid_params("`params` must be an object")
    } else if message["method"] != "tools/call" {
        invalid_params("`params` does not fit the method")
    } else if !params["name"].is_string() {
        invalid_params("`name` must be a tool's name")
    } else if !(params["arguments"].is_object() || params["arguments"].is_null()) {
        invalid_params("`arguments` must be an object")
    } else {
        let error = serde_json::from_value::<CallToolRequestParams>(message["params"].take()).err();
        invalid_params(&error.map_or_else(|| "`params` does not fit the method".into(), |error| error.to_string()))
    }
}
