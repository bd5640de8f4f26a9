//! The socket on which a running server takes the operator's word. It lies in the data folder, which no session sees.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tinkerbox_workbench::Storage;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

const FOLDER: &str = "control/v1";
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) challenge: Option<String>,
    /// Without one, the server only says whether it would take the request.
    pub(crate) target: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) workspace: PathBuf,
    /// What was done, or why not.
    pub(crate) outcome: Result<String, String>,
}

/// The folder of every server's socket, each named after its process.
pub(crate) struct Sockets(File);

impl Sockets {
    pub(crate) fn open(storage: &Storage) -> io::Result<Self> {
        File::open(storage.folder(FOLDER)?).map(Self)
    }

    /// By way of the descriptor, since a socket's path may have only 107 bytes.
    fn path(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }

    pub(crate) fn servers(&self) -> io::Result<Vec<u32>> {
        let entries = self.path("").read_dir()?.flatten();
        let mut servers: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        servers.sort_unstable();
        Ok(servers)
    }

    /// `None` if that server has ended.
    pub(crate) async fn ask(&self, server: u32, request: &Request) -> io::Result<Option<Answer>> {
        let mut stream = match UnixStream::connect(self.path(server)).await {
            Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) => {
                // A killed server leaves its socket behind, and another client may have removed it.
                let _ = std::fs::remove_file(self.path(server));
                return Ok(None);
            }
            stream => stream?,
        };
        send(&mut stream, request).await?;
        receive(&mut stream).await.map(Some)
    }

    pub(crate) fn listen(self) -> io::Result<Listener> {
        let path = self.path(std::process::id());
        // An earlier process may have had this number.
        let _ = std::fs::remove_file(&path);
        Ok(Listener { socket: UnixListener::bind(path)?, sockets: self })
    }
}

pub(crate) struct Listener {
    socket: UnixListener,
    sockets: Sockets,
}

impl Listener {
    pub(crate) async fn serve(&self, answer: impl AsyncFn(Request) -> Answer) -> std::convert::Infallible {
        loop {
            let Ok((mut stream, _)) = self.socket.accept().await else {
                // Out of descriptors, most likely. The connection stays queued.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            if let Ok(request) = receive(&mut stream).await {
                // A client that has gone needs no answer.
                let _ = send(&mut stream, &answer(request).await).await;
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // The next client removes a socket that is left.
        let _ = std::fs::remove_file(self.sockets.path(std::process::id()));
    }
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    stream.shutdown().await
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    timeout(PATIENCE, stream.take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes)).await??;
    Ok(serde_json::from_slice(&bytes)?)
}
