//! Keeps the whole of outputs that were cut, until newer ones need the room.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::{Capture, Streams};
use crate::{Site, lock};

/// Each holds open files and its head in memory.
const MAX_OUTPUTS: usize = 100;

pub(crate) struct Store {
    folder: Arc<Path>,
    max_stream_bytes: u64,
    max_total_bytes: u64,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    last_number: u64,
    oldest_first: VecDeque<Kept>,
}

struct Kept {
    id: String,
    session: String,
    streams: Arc<Streams>,
}

impl Store {
    pub(crate) fn new(site: &Site) -> io::Result<Arc<Self>> {
        let limits = &site.config.limits;
        Ok(Arc::new(Self {
            folder: site.storage.folder("run")?.into(),
            max_stream_bytes: limits.output.0.min(limits.output_store.0),
            max_total_bytes: limits.output_store.0,
            shelf: Mutex::default(),
        }))
    }

    pub(crate) fn capture(&self) -> Capture {
        Capture::new(Arc::clone(&self.folder), self.max_stream_bytes)
    }

    /// Returns the output's id.
    pub(crate) fn keep(&self, session: &str, mut streams: Streams) -> String {
        streams.stdout.shelve();
        streams.stderr.shelve();
        let mut shelf = lock(&self.shelf);
        shelf.last_number += 1;
        let id = format!("out-{}", shelf.last_number);
        let kept = &mut shelf.oldest_first;
        kept.push_back(Kept { id: id.clone(), session: session.to_owned(), streams: Arc::new(streams) });
        let size = |kept: &Kept| kept.streams.stdout.kept_bytes() + kept.streams.stderr.kept_bytes();
        while kept.len() > MAX_OUTPUTS || (kept.len() > 1 && kept.iter().map(size).sum::<u64>() > self.max_total_bytes)
        {
            kept.pop_front();
        }
        id
    }

    pub(crate) fn get(&self, session: &str, id: &str) -> Option<Arc<Streams>> {
        let shelf = lock(&self.shelf);
        let found = shelf.oldest_first.iter().find(|kept| kept.id == id && kept.session == session);
        found.map(|kept| Arc::clone(&kept.streams))
    }

    pub(crate) fn forget(&self, session: &str) {
        lock(&self.shelf).oldest_first.retain(|kept| kept.session != session);
    }
}
