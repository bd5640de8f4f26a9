//! The record: one SQLite file that every process shares, and that a kill at any moment leaves whole.

mod attempts;
mod history;
mod ledger;
mod runs;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use rusqlite::Connection;
use tinkerbox_workbench::Storage;

pub use attempts::Kept;
pub(crate) use attempts::{Account, Attempt, Ending};
pub use history::Event;
pub(crate) use ledger::{Change, Entry, Kind, Ledger};
pub use runs::Run;

/// The file's version is how many of these it has had. A change is a new entry.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];
const FILE: &str = "record.sqlite";

#[derive(Debug, thiserror::Error)]
#[error("the CTF record: {0}")]
pub struct RecordError(String);

impl From<rusqlite::Error> for RecordError {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<io::Error> for RecordError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

/// Its methods wait for the disk and for other processes, so async code calls them in `spawn_blocking`.
#[derive(Debug)]
pub struct Record {
    connection: Mutex<Connection>,
    folder: PathBuf,
}

impl Record {
    pub fn open(storage: &Storage) -> Result<Self, RecordError> {
        let folder = storage.folder("ctf")?;
        Self::open_in(&folder).map_err(|error| RecordError(format!("{}: {}", folder.join(FILE).display(), error.0)))
    }

    pub(crate) fn open_in(folder: &Path) -> Result<Self, RecordError> {
        // SQLite does not wait for a process that is switching a new file to its log.
        let _opening = hold(&folder.join("record.lock"))?;
        let mut connection = Connection::open(folder.join(FILE))?;
        connection.busy_timeout(Duration::from_secs(30))?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let Some(pending) = MIGRATIONS.get(version as usize..) else {
            let newest = MIGRATIONS.len();
            return Err(RecordError(format!(
                "this is version {version}, and this tinkerbox reads up to version {newest}"
            )));
        };
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        for (migration, version) in pending.iter().zip(version + 1..) {
            let transaction = connection.transaction()?;
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", version)?;
            transaction.commit()?;
        }
        Ok(Self { connection: connection.into(), folder: folder.to_owned() })
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        crate::lock(&self.connection)
    }

    /// Waits until no other thread or process has this turn. It ends with the file, or with the process.
    pub(crate) fn take_turn(&self, name: &str) -> io::Result<File> {
        let folder = self.folder.join("turns");
        std::fs::create_dir_all(&folder)?;
        hold(&folder.join(crate::digest(name)))
    }
}

fn hold(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create(true).open(path)?;
    file.lock().map(|()| file)
}

/// Milliseconds since 1970.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}
